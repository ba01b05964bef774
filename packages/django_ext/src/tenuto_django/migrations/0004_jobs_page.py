from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("tenuto", "0003_overview")]

    operations = [
        migrations.CreateModel(
            name="Job",
            fields=[],
            options={"proxy": True, "default_permissions": ()},
            bases=("tenuto.outboxrequest",),
        ),
        migrations.AlterModelOptions(
            name="workflow", options={"default_permissions": ("view", "change", "delete")}
        ),
    ]
