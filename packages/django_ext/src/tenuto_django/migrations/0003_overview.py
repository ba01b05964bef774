from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("tenuto", "0002_bytes_on_mysql")]

    operations = [
        migrations.CreateModel(
            name="Overview",
            fields=[],
            options={"proxy": True, "default_permissions": (), "verbose_name_plural": "overview"},
            bases=("tenuto.outboxrequest",),
        ),
    ]
