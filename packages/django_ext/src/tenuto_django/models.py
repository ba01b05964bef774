"""Tenuto's tables, for migrations. The core reads and writes them; apps should not."""

from django.db import models

from tenuto_django._schema import NameField, ProseField

__all__: list[str] = []


class OutboxRequest(models.Model):
    format = models.SmallIntegerField()
    namespace = NameField(max_length=255)
    workflow_id = NameField(max_length=1000)
    kind = models.CharField(max_length=20)
    request = models.BinaryField()
    checksum = models.BigIntegerField()
    state = models.CharField(max_length=10)
    run_id = models.CharField(max_length=64)
    attempts = models.IntegerField()
    due_ms = models.BigIntegerField()
    lease = models.CharField(max_length=32)
    reason = ProseField()
    created_ms = models.BigIntegerField()

    class Meta:
        db_table = "tenuto_outbox"
        indexes = [models.Index(fields=["workflow_id", "id"], name="tenuto_outbox_order")]
        default_permissions = ("view", "change")


class ActivityResult(models.Model):
    id = models.CharField(max_length=36, primary_key=True)
    format = models.SmallIntegerField()
    namespace = NameField(max_length=255)
    workflow_id = NameField(max_length=1000)
    activity_id = NameField(max_length=1000)
    run_id = models.CharField(max_length=64)
    payload = models.BinaryField(null=True)
    created_ms = models.BigIntegerField()

    class Meta:
        db_table = "tenuto_result"
        indexes = [models.Index(fields=["run_id"], name="tenuto_result_run")]
        default_permissions = ()


class Workflow(OutboxRequest):
    """A model with no rows, which gives the admin's pages their permissions and log entries.

    A proxy, since `dumpdata` would look for the table of an unmanaged model.
    """

    class Meta:
        proxy = True
        default_permissions = ("view", "change", "delete")


class Job(OutboxRequest):
    """A model with no rows, which gives the jobs' page its place in the menu and log entries."""

    class Meta:
        proxy = True
        default_permissions = ()


class Schedule(OutboxRequest):
    """A model with no rows, which gives the schedules' page its permissions and log entries."""

    class Meta:
        proxy = True
        default_permissions = ("view", "change")


class Overview(OutboxRequest):
    """A model with no rows, which gives the admin's overview a place in the menu."""

    class Meta:
        proxy = True
        default_permissions = ()
        verbose_name_plural = "overview"
