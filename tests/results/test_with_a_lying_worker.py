"""Three real worker processes, of which one falsifies all that it reports."""

from consortium.boards import rankings
from consortium.members.models import OutboxMail
from consortium.results import audits, visibility
from consortium.results.models import Outvoted
from consortium.runs.submissions import submitting
from tests.support import factories


def test_its_lie_is_never_ranked_and_its_audits_keep_no_honest_result_out(
    stack, client, mailoutbox
):
    operator = factories.make_delegate(kind="associate")
    operator.is_staff = True
    operator.save()
    suite = stack.make_suite(tasks=[factories.make_task(test=100)], reference_skill=0.1)
    stack.add_model("acme/tiny")
    # Among equals, the worker that joined first is given a run, or an audit, first.
    stack.start_worker(name="liar", module="tests.support.stand_ins.lying_worker")
    stack.start_worker(name="honest")
    stack.start_worker(name="fair")
    stack.wait_until_fit()
    submission = submitting.submit(factories.make_delegate(), suite, "acme/tiny").submission

    published = stack.wait(visibility.published().filter(submission=submission).first)
    lie, honest = submission.results.order_by("created_at")
    assert (lie.runs().get().worker.name, set(lie.scores.values())) == ("liar", {1.0})
    assert (lie.standing, lie.published_at) == ("withdrawn", None)
    assert (honest, honest.standing, honest.audit_state) == (published, "ranked", "checked")
    assert max(honest.scores.values()) < 0.6
    assert ("liar", "different") in audits.of(honest).values_list("run__worker__name", "outcome")

    assert list(Outvoted.objects.values_list("worker__name", flat=True)) == ["liar", "liar"]
    stack.wait(lambda: not OutboxMail.objects.exists())
    told = [each for each in mailoutbox if "The worker liar was outvoted" in each.subject]
    assert [each.to for each in told] == [[operator.email]] * 2
    client.force_login(operator, "django.contrib.auth.backends.ModelBackend")
    assert "outvoted <strong>liar</strong> on 2" in client.get("/operator/").text
    rankings.advance()
    leader = client.get(f"/api/v1/suites/{suite.slug}/leaderboard").json()["items"][0]
    assert (leader["result_id"], leader["audit_state"]) == (honest.pk, "checked")
