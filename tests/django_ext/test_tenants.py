"""With django-tenants."""

import json

import pytest

from scripts.processes import wait_until

PROJECT = {
    "settings.py": """
        import json, os
        SECRET_KEY = "for-tests"
        DATABASES = {"default": json.loads(os.environ["DATABASE"])}
        DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
        TENANT_APPS = ["django.contrib.contenttypes", *os.environ["FOR_TENANTS"].split()]
        SHARED_APPS = INSTALLED_APPS = [
            "django_tenants", "django.contrib.contenttypes", "tenuto_django", "shop"
        ]
        TENANT_MODEL, TENANT_DOMAIN_MODEL = "shop.Customer", "shop.Domain"
        DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
        TEMPORAL = {"CONCURRENCY": 1}
    """,
    "shop/__init__.py": "",
    "shop/migrations/__init__.py": "",
    "shop/models.py": """
        from django_tenants.models import DomainMixin, TenantMixin
        class Customer(TenantMixin): ...
        class Domain(DomainMixin): ...
    """,
    "shop/activities.py": """
        import tenuto
        from django.db import connection

        @tenuto.activity(start_to_close_timeout=10, transactional=True)
        def schema() -> str:
            if tenant := tenuto.current_context().get("tenant"):
                connection.set_schema(tenant)
            with connection.cursor() as cursor:
                cursor.execute("SELECT current_schema()")
                return cursor.fetchone()[0]
    """,
    "shop/workflows.py": """
        from temporalio import workflow
        from shop.activities import schema

        @workflow.defn
        class Look:
            @workflow.run
            async def run(self) -> str:
                return await schema.execute()
    """,
    "use.py": """
        import django, sys
        django.setup()
        from django.core.management import call_command
        call_command("makemigrations", verbosity=0)
        call_command("migrate_schemas", verbosity=0)

        import tenuto
        from django.db import transaction
        from django_tenants.utils import schema_context
        from shop.models import Customer
        from tenuto_django import temporal

        Customer(schema_name="acme").save(verbosity=0)
        with schema_context("acme"), tenuto.bind_context(tenant="acme"), transaction.atomic():
            temporal.outbox().start_workflow("Look", id=sys.argv[1])
    """,
}


@pytest.mark.parametrize("for_tenants", ["", "tenuto_django"])
def test_a_tenants_row_is_sent_and_its_schema_does_not_leak(project, postgres, id, for_tenants):
    database = postgres.django_settings(postgres.create_database())
    database |= {"ENGINE": "django_tenants.postgresql_backend", "CONN_MAX_AGE": 600}
    project.write(PROJECT).env |= {
        "DJANGO_SETTINGS_MODULE": "settings",
        "DATABASE": json.dumps(database),
        "FOR_TENANTS": for_tenants,
    }
    project.run("python", "use.py", id)
    project.start("python", "-m", "django", "runworker").wait_for("is ready")
    wait_until(lambda: project.client.count_workflows(f"WorkflowId = '{id}'").count)
    assert project.client.get_workflow_handle(id).result() == "acme"
    assert project.execute("Look", id=f"{id}-next") == "public"
