"""The ledger of device-hours."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from consortium.operations import ledger
from consortium.site.routing import DelegateRequest, delegate_page
from consortium.spec.errors import Refusal


class Period(forms.Form):
    first_day = forms.DateField(required=False)
    last_day = forms.DateField(required=False)


@delegate_page("ledger/", "ledger")
@never_cache
def page(request: DelegateRequest) -> HttpResponse:
    context = {"ledger": _asked_for(request), "is_priced": bool(settings.HOUR_PRICES)}
    return render(request, "site/queue/device_hours.html", context)


@delegate_page("ledger.csv", "ledger_csv")
@never_cache
def spreadsheet(request: DelegateRequest) -> HttpResponse:
    return ledger.as_csv(_asked_for(request))


def _asked_for(request: DelegateRequest) -> ledger.DeviceLedger:
    if not (period := Period(request.GET)).is_valid():
        raise Refusal("Give each day of the period as in 2027-01-31.")
    return ledger.read(request.user, **period.cleaned_data)
