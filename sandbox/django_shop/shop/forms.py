import uuid
from typing import Any

from django import forms


def name_field(**options: Any) -> forms.Field:
    invalid = "Use letters, digits, spaces, dots, hyphens and apostrophes."
    return forms.RegexField(
        r"^\w[\w .'-]*\Z", max_length=50, strip=True, error_messages={"invalid": invalid}, **options
    )


def amount_field() -> forms.Field:
    return forms.DecimalField(min_value=0, max_digits=9, decimal_places=2, initial="20.00")


class Form(forms.Form):
    title = ""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args, auto_id=f"{type(self).__name__}-%s", label_suffix="")


class OnceForm(Form):
    """Both requests of a double click bring the same token, and the same values."""

    token = forms.UUIDField(initial=uuid.uuid4, widget=forms.HiddenInput)

    def clean(self) -> None:
        # The Back button brings the token again too, so it alone can't tell a repeat.
        if token := self.cleaned_data.get("token"):
            self.cleaned_data["token"] = uuid.uuid5(token, repr(self.cleaned_data))


class CardForm(OnceForm):
    title = "Change the card"
    card = forms.CharField(max_length=19, initial="4242", help_text="0002 is declined.")


class SubscribeForm(CardForm):
    title = "Subscribe"
    customer = name_field()
    field_order = ["customer"]


class OrderForm(SubscribeForm):
    title = "Place an order"
    amount = amount_field()


class ShipForm(OnceForm):
    title = "Ship"
    tracking = forms.CharField(max_length=100)


class TransferForm(Form):
    title = "Add a transfer"
    seller = name_field()
    reference = name_field(help_text="A reference that comes again is paid only once.")
    amount = amount_field()


class ExportForm(Form):
    title = "Export the orders"
    customer = name_field()


class DailyForm(Form):
    title = "Export every day"
    customer = name_field()
    time = forms.TimeField(initial="09:00")
    zone = forms.CharField(max_length=50, initial="Europe/London")


class SearchForm(Form):
    title = "Search"
    customer = name_field(required=False)
    stage = forms.SlugField(required=False, help_text="Such as paid, declined or trial.")

    def clean_stage(self) -> str:
        return self.cleaned_data["stage"].lower()


class CancelForm(Form):
    title = "Cancel the subscription"


class PayForm(Form):
    title = "Pay now"
