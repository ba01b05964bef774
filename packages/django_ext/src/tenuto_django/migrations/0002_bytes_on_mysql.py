from django.db import migrations

from tenuto_django import _schema


class Migration(migrations.Migration):
    dependencies = [("tenuto", "0001_initial")]

    operations = [
        migrations.RunPython(
            _schema.convert_to_bytes, migrations.RunPython.noop, atomic=False, hints=_schema.HINTS
        )
    ]
