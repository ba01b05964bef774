from django.contrib import admin
from django.urls import path

from shop import views

urlpatterns = [
    path("", views.home),
    path("admin/", admin.site.urls),
    path("orders", views.place_order),
    path("orders/<int:pk>", views.order, name="order"),
    path("subscriptions", views.subscribe),
    path("subscriptions/<slug:customer>", views.subscription, name="subscription"),
    path("payouts", views.open_payout),
    path("payouts/<slug:seller>", views.payout, name="payout"),
    path("exports/<slug:customer>", views.export),
    path("search", views.search),
]
