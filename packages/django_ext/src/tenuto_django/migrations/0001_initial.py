from django.db import migrations, models

from tenuto_django import _schema


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.RunPython(
            _schema.drop_leftovers, migrations.RunPython.noop, atomic=False, hints=_schema.HINTS
        ),
        migrations.CreateModel(
            name="ActivityResult",
            fields=[
                ("id", models.CharField(max_length=36, primary_key=True, serialize=False)),
                ("format", models.SmallIntegerField()),
                ("namespace", _schema.NameField(max_length=255)),
                ("workflow_id", _schema.NameField(max_length=1000)),
                ("activity_id", _schema.NameField(max_length=1000)),
                ("run_id", models.CharField(max_length=64)),
                ("payload", models.BinaryField(null=True)),
                ("created_ms", models.BigIntegerField()),
            ],
            options={
                "db_table": "tenuto_result",
                "indexes": [models.Index(fields=["run_id"], name="tenuto_result_run")],
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="OutboxRequest",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("format", models.SmallIntegerField()),
                ("namespace", _schema.NameField(max_length=255)),
                ("workflow_id", _schema.NameField(max_length=1000)),
                ("kind", models.CharField(max_length=20)),
                ("request", models.BinaryField()),
                ("checksum", models.BigIntegerField()),
                ("state", models.CharField(max_length=10)),
                ("run_id", models.CharField(max_length=64)),
                ("attempts", models.IntegerField()),
                ("due_ms", models.BigIntegerField()),
                ("lease", models.CharField(max_length=32)),
                ("reason", _schema.ProseField()),
                ("created_ms", models.BigIntegerField()),
            ],
            options={
                "db_table": "tenuto_outbox",
                "default_permissions": ("view", "change"),
            },
        ),
        _schema.AddIndexIfSupported(
            "OutboxRequest", models.Index(fields=["workflow_id", "id"], name="tenuto_outbox_order")
        ),
        migrations.CreateModel(
            name="Schedule",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view", "change"),
                "indexes": [],
                "constraints": [],
            },
            bases=("tenuto.outboxrequest",),
        ),
        migrations.CreateModel(
            name="Workflow",
            fields=[],
            options={
                "proxy": True,
                "default_permissions": ("view", "change"),
                "indexes": [],
                "constraints": [],
            },
            bases=("tenuto.outboxrequest",),
        ),
    ]
