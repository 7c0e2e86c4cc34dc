"""Previews for tests that need no worker."""

from consortium.previews import asking, progress
from consortium.runs import evidence
from consortium.runs.models import Run
from consortium.suites import store
from tests.support.factories import make_suite as make_empty_suite
from tests.support.factories import make_task, make_worker, publish
from tests.support.stand_ins.simulated_models import make_report, outputs


def make_suite(published=(0.4, 0.55, 0.7)):
    """Two tasks larger than a preview, with the reference and a published model of each skill."""
    suite = make_empty_suite("1.0", [make_task(name, test=200) for name in ("sums", "riddles")])
    for skill in published:
        publish(suite, skill=skill)
    return suite


def start_preview(delegate, suite, model="acme/tiny"):
    preview, _ = asking.ask(delegate, suite, model)
    progress.advance()
    preview.refresh_from_db()
    return preview


def finish_preview(preview, skill=0.48):
    """Answer the subset as a model with this score on the whole test split would."""
    for run in Run.objects.filter(estimates__preview=preview):
        whole = outputs(run, store.items(run.task, "test"), skill)
        finish_with(run, [whole[index] for index in run.subset])
    progress.advance()
    preview.refresh_from_db()
    return preview


def finish_with(run, given):
    report = make_report(run).model_copy(update={"direct": tuple(given)})
    evidence.finish(run, report, make_worker())
