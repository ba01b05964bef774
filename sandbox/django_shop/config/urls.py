from django.contrib import admin
from django.urls import path

from shop import views
from tenuto_django.http import events_response

urlpatterns = [
    path("", views.home),
    path("admin/", admin.site.urls),
    path("orders", views.place_order),
    path("orders/<int:pk>", views.order, name="order"),
    path("subscriptions", views.subscribe),
    path("subscriptions/<customer>", views.subscription, name="subscription"),
    path("payouts", views.add_transfer),
    path("payouts/<seller>", views.payout, name="payout"),
    path("exports", views.start_export),
    path("exports/<customer>", views.export, name="export"),
    path("daily", views.choose_daily_export),
    path("search", views.search),
    # The shop has no customers' accounts. A real one checks here whose workflow it is.
    path("events/<workflow_id>", events_response, {"wait_for_start": True}, name="events"),
]
