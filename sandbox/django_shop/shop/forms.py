from django import forms


class CardForm(forms.Form):
    customer = forms.SlugField(max_length=50)
    card = forms.CharField(initial="4242", help_text="0002 is declined")


class OrderForm(CardForm):
    amount = forms.DecimalField(min_value=0, max_digits=9, decimal_places=2)


class SellerForm(forms.Form):
    seller = forms.SlugField(max_length=50)


class TransferForm(forms.Form):
    transfer_id = forms.SlugField()
    amount = forms.DecimalField(min_value=0, max_digits=9, decimal_places=2)


class SearchForm(forms.Form):
    """Slugs, so that they are safe in a visibility query."""

    customer = forms.SlugField(required=False)
    stage = forms.SlugField(required=False)
