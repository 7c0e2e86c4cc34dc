from consortium.previews import asking
from consortium.previews.models import OPEN
from consortium.previews.preview_view import preview_view
from consortium.runs import evidence
from tests.support.factories import make_delegate, make_task, publish


def test_an_ordinary_worker_runs_a_preview_from_request_to_forecast(stack):
    suite = stack.make_suite(tasks=[make_task(test=160)])
    for skill in (0.4, 0.5):
        publish(suite, skill=skill)
    stack.add_model("acme/tiny")
    preview, _ = asking.ask(make_delegate(kind="vendor"), suite, "acme/tiny")
    stack.start_worker()
    stack.wait(lambda: not suite.previews.filter(state__in=OPEN).exists(), "the preview")

    preview.refresh_from_db()
    assert preview.state == "finished", f"{preview.cause}\n{stack.logs()}"
    report = evidence.report_of(preview.estimates.get().run)
    assert (len(report.direct), report.trained) == (100, None)
    view = preview_view(preview)
    assert 0.1 < view.tasks[0].score < 0.4, "a model with random weights guesses one in four"
    assert view.forecast.low < view.forecast.ratio < view.forecast.high
    assert 0 < view.cost.seconds < view.cost.full_seconds
