from django.contrib import admin

from shop.models import Order
from tenuto_django.admin import WorkflowsMixin


@admin.register(Order)
class OrderAdmin(WorkflowsMixin, admin.ModelAdmin):
    list_display = ["__str__", "amount", "tracking"]

    def get_workflow_ids(self, order: Order) -> list[str]:
        return [order.workflow_id]
