"""Columns and migration steps that differ by database. The migrations import these by name."""

from typing import TYPE_CHECKING, Any

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.migrations.state import ProjectState

from tenuto import ext

_CharField = models.CharField[str, str] if TYPE_CHECKING else models.CharField
_TextField = models.TextField[str, str] if TYPE_CHECKING else models.TextField

HINTS = {"model_name": "outboxrequest"}
"""The hints with which a router judges a step as it does the table."""


class _BytesOnMySQL:
    """A text field stored as bytes on MySQL, to avoid its collations, charsets and index limits."""

    on_mysql: str

    def db_type(self, connection: BaseDatabaseWrapper) -> str:
        own: Any = super()
        return self.on_mysql if connection.vendor == "mysql" else str(own.db_type(connection))

    def from_db_value(self, value: str | bytes, *_: object) -> str:
        return value.decode() if isinstance(value, bytes) else value


class NameField(_BytesOnMySQL, _CharField):  # type: ignore[valid-type,misc]
    on_mysql = "varbinary(1000)"


class ProseField(_BytesOnMySQL, _TextField):  # type: ignore[valid-type,misc]
    on_mysql = "blob"


class AddIndexIfSupported(migrations.AddIndex):
    """Adds the index only on supported databases. Others may not index so long a column."""

    def database_forwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        if ext.Store.supports(schema_editor.connection.vendor):
            super().database_forwards(app_label, schema_editor, from_state, to_state)

    def database_backwards(
        self,
        app_label: str,
        schema_editor: BaseDatabaseSchemaEditor,
        from_state: ProjectState,
        to_state: ProjectState,
    ) -> None:
        if ext.Store.supports(schema_editor.connection.vendor):
            super().database_backwards(app_label, schema_editor, from_state, to_state)


def drop_leftovers(apps: object, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Drop the empty tables that a failed migration leaves on MySQL, which can't roll it back."""
    connection = schema_editor.connection
    if connection.vendor != "mysql":
        return
    with connection.cursor() as cursor:
        for table in {"tenuto_outbox", "tenuto_result"} & {*connection.introspection.table_names()}:
            if not cursor.execute(f"SELECT 1 FROM {table} LIMIT 1"):
                cursor.execute(f"DROP TABLE {table}")


def convert_to_bytes(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """Convert tables that were made on MySQL with text columns and its default engine."""
    connection = schema_editor.connection
    if connection.vendor != "mysql":
        return
    for name in ("OutboxRequest", "ActivityResult"):
        meta = apps.get_model("tenuto", name)._meta
        columns = [
            f"MODIFY {field.column} {field.db_type(connection)} NOT NULL"
            for field in meta.fields
            if isinstance(field, NameField | ProseField)
        ]
        schema_editor.execute(f"ALTER TABLE {meta.db_table} {', '.join(columns)}, ENGINE = InnoDB")
