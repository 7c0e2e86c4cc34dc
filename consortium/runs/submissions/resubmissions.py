"""Recognising a model that an organisation has submitted before."""

from django.db.models import Q

from consortium.members.models import Organisation
from consortium.runs.hub.model_names import ModelName
from consortium.runs.models import HubModel, Submission
from consortium.suites.models import SuiteVersion

State = Submission.State


def earlier(
    organisation: Organisation,
    suite: SuiteVersion,
    model: HubModel | None,
    rates: list[float],
    name: ModelName | None = None,
) -> Submission | None:
    """The submission that a request would only repeat. One that waits for the Hub goes by `name`.

    What is published never changes, so further rates for it take a submission of their own.
    """
    alike = Q(state=State.CHECKING, requested__iexact=str(name)) if name else Q(pk__in=[])
    if model:
        alike |= Q(model=model) | Q(hold__isnull=False, model__weights=model.weights)
    own = organisation.submissions.filter(alike, suite=suite).exclude(state=State.CANCELLED)
    for each in sorted(own.order_by("created_at"), key=lambda each: each.rates != rates):
        if _is_of(each, model):
            return None if each.lacking(rates) and each.is_published else each
    return None


def _is_of(submission: Submission, model: HubModel | None) -> bool:
    """A launch has a name before its day and another after it, so it is known by its files."""
    if model is None or submission.model is None or submission.model == model:
        return True
    same_files = model.fetched == submission.model.fetched
    return same_files and (model.private or not submission.is_published)


def known_commit(organisation: Organisation, name: ModelName) -> HubModel | None:
    """A commit that it has submitted before can be recognised without the Hub."""
    named = HubModel.objects.filter(hub_id__iexact=name.id, revision=name.revision)
    return named.filter(submissions__organisation=organisation).first()
