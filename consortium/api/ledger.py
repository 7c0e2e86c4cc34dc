"""The ledger of device-hours, for members."""

from datetime import date

from django.http import HttpResponse
from ninja import Router

from consortium.api.base import DelegateRequest, DelegateToken, gives
from consortium.operations import ledger
from consortium.operations.ledger import DeviceLedger

router = Router(tags=["members"], auth=DelegateToken())


@router.get("/ledger", response=DeviceLedger)
def device_hours(
    request: DelegateRequest, first_day: date | None = None, last_day: date | None = None
) -> DeviceLedger:
    """Who gave and who used how many device-hours. Without days, it is this month so far."""
    return ledger.read(request.auth, first_day, last_day)


@router.get("/ledger.csv", openapi_extra=gives("text/csv"))
def device_hours_as_csv(
    request: DelegateRequest, first_day: date | None = None, last_day: date | None = None
) -> HttpResponse:
    """The same, a line for each worker or piece of work and each kind of device."""
    return ledger.as_csv(ledger.read(request.auth, first_day, last_day))
