from django.contrib import admin

from tenuto_django.admin import WorkflowsMixin
from tests.site.store.models import Order


@admin.register(Order)
class OrderAdmin(WorkflowsMixin, admin.ModelAdmin):
    fields = ["reference"]

    def get_workflow_ids(self, order):
        return [order.reference, "never-started"]
