"""Looking on the Hub for the public commit under which a held result can be published."""

from contextlib import suppress

from consortium.launches import same_files
from consortium.runs.hub import intake, lookup
from consortium.runs.hub.model_names import ModelName, parse_name
from consortium.runs.models import Hold, HubModel, Submission
from consortium.spec.errors import Conflict

MOST_FILES_NAMED = 5


class NotPublic(Conflict):
    code = "not_public"


class OtherFiles(Conflict):
    code = "other_files"


@lookup.one_deadline()
def find(hold: Hold) -> HubModel:
    """The commit, or a refusal that says what is wrong with it."""
    submission, tested = hold.submission, hold.submission.model
    assert tested
    try:
        found = _present_commit(hold, tested)
    except lookup.Missing as error:
        wanted = hold.public_name.removesuffix("@main") or tested.hub_id
        raise NotPublic(f"{wanted} is not public on the Hub yet.") from error
    if wrong := list(same_files.differences(tested.spec.files, found)):
        raise OtherFiles(
            f"{found} at commit {found.revision[:12]} is not the model that was tested: "
            f"{', '.join(wrong[:MOST_FILES_NAMED])}. Push the files that you submitted, or name "
            "another commit."
        )
    twins = Submission.objects.filter(
        suite=submission.suite,
        organisation=submission.organisation,
        model=found,
        peak=submission.peak,
    )
    if twins.exclude(pk=submission.pk).exclude(state=Submission.State.CANCELLED).exists():
        raise Conflict(
            f"Your organisation has also submitted this commit of {found} by itself, and a commit "
            "has one result. Cancel or withdraw one of the two."
        )
    return found


def _present_commit(hold: Hold, tested: HubModel) -> HubModel:
    if not hold.public_name:
        with suppress(lookup.Missing):  # Its history may have been squashed.
            return intake.pin(ModelName(tested.hub_id, tested.revision))
    return intake.pin(parse_name(hold.public_name or tested.hub_id))
