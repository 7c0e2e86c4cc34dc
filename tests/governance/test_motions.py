"""Each kind of motion: what it does when it passes, and what stops it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.governance import next_version, pilots, proposals
from consortium.members import bylaws
from consortium.members.models import Delegate, Organisation, OutboxMail
from consortium.runs.models import Run
from consortium.spec.errors import Conflict, Refusal
from consortium.suites import versions
from consortium.taskdata.documents import write_document
from tests.support.factories import make_delegate, model_files, publish
from tests.support.voting import task_terms

DEFEATED = {"cause": "defeated"}


def task_names(suite=None):
    return [task.name for task in (suite or next_version.so_far()).ordered_tasks()]


def protocol_with(suite, **changes):
    changed = suite.protocol.spec.model_copy(update={"name": "revised"} | changes)
    return {"protocol": write_document(changed)}


def only_schedule(suite, name):
    return protocol_with(suite, schedules={name: suite.protocol.spec.schedules[name]})


def test_passed_motions_collect_in_a_draft_that_a_release_freezes(assembly, suite):
    result = publish(suite)
    added = assembly.decide("add_task", **task_terms())
    retired = assembly.decide("retire_task", task="first", **DEFEATED)
    assert (task_names(), task_names(suite)) == (["second", "larger"], ["first", "second"])
    assert versions.current() == suite

    release = assembly.decide("release_suite", slug="2.0")
    new = versions.current()
    changes = next_version.changes(new)
    assert (new.slug, new.title, new.previous, new.is_open) == ("2.0", "Suite 2.0", suite, True)
    assert [task.name for task in changes.added + changes.retired] == ["larger", "first"]
    assert set(new.proposals.all()) == {added, retired, release}
    assert next_version.draft() is None

    suite.refresh_from_db()
    assembly.clock.skip(days=179)
    assert suite.is_open
    assembly.clock.skip(days=1)
    assert not suite.is_open
    assert result in suite.results.all()


def test_the_new_reference_reuses_its_pilot_and_the_tasks_that_carry_over(assembly, suite):
    assembly.decide("add_task", **task_terms())
    runs = Run.objects.count()
    assembly.decide("release_suite", slug="2.0")
    assert versions.current().submissions.get().runs.count() == 3
    assert Run.objects.count() == runs


def test_a_task_serves_its_term_unless_it_is_defeated_or_compromised(assembly, suite):
    for kind, terms in (("retire_task", {}), ("replace_task", task_terms())):
        with pytest.raises(Conflict, match="serves 180 days"):
            assembly.propose(kind, task="first", **terms)
    with pytest.raises(Refusal, match="defeated"):
        assembly.propose("retire_task", task="first", cause="boring")
    assert assembly.propose("retire_task", task="second", cause="compromised").pk
    assembly.decide("add_task", **task_terms())
    assembly.decide("release_suite", slug="2.0")
    assembly.clock.reach(suite.released_at + timedelta(days=180))
    assert assembly.decide("retire_task", task="first").status == "enacted"
    with pytest.raises(Conflict, match="serves 180 days"):
        assembly.propose("retire_task", task="larger")


def test_a_replacement_takes_the_place_and_may_keep_the_name(assembly, suite):
    proposal = assembly.decide("replace_task", task="first", **DEFEATED, **task_terms("first"))
    old, new = suite.ordered_tasks()[0], next_version.draft().ordered_tasks()[0]
    assert (proposal.pilot.replaces, proposal.pilot.task) == (old, new)
    assert task_names() == ["first", "second"]
    assert old != new


def test_motions_that_together_would_empty_the_suite_are_not_both_enacted(assembly, suite):
    both = [assembly.put("retire_task", task=name, **DEFEATED) for name in task_names()]
    assert assembly.pass_together(*both) == ["enacted", "void"]
    assert "no task" in both[1].cause
    assert task_names() == ["second"]
    assert "no task" in OutboxMail.objects.last().body


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        (("add_task", task_terms()), ("add_task", task_terms(rows=60)), "already has a task named"),
        (
            ("retire_task", {"task": "first", **DEFEATED}),
            ("replace_task", {"task": "first", **DEFEATED, **task_terms()}),
            "already been retired",
        ),
        (
            ("amend_bylaws", {"changes": {"review_days": 7}}),
            ("amend_bylaws", {"changes": {"review_days": 21, "panel_size": 6}}),
            "since changed review_days",
        ),
        (("close_suite", {"suite": "1.0"}), ("close_suite", {"suite": "1.0"}), "already closed"),
    ],
)
def test_of_two_motions_that_conflict_the_later_is_void(assembly, suite, first, second, cause):
    both = [
        assembly.put(kind, by, **terms)
        for by, (kind, terms) in zip(assembly.delegates, (first, second), strict=False)
    ]
    assert assembly.pass_together(*both) == ["enacted", "void"]
    assert cause in both[1].cause
    assert both[1].vote.outcome == "passed"


def test_amendments_to_different_bylaws_both_hold(assembly):
    changes = ({"review_days": 7}, {"quorum": "1/3"})
    assembly.pass_together(*(assembly.put("amend_bylaws", changes=each) for each in changes))
    assert (bylaws.current().review_days, bylaws.current().quorum) == (7, "1/3")


def test_a_release_never_holds_what_its_voters_did_not_see(assembly, suite):
    assembly.decide("add_task", **task_terms())
    retirement = assembly.put("retire_task", task="first", **DEFEATED)
    release = assembly.put("release_suite", slug="2.0")
    assert assembly.pass_together(retirement, release) == ["enacted", "void"]
    assert versions.current() == suite


def test_a_motion_that_passes_after_a_release_begins_the_next_draft(assembly, suite):
    assembly.decide("add_task", **task_terms())
    release = assembly.put("release_suite", slug="2.0")
    retirement = assembly.put("retire_task", task="first", **DEFEATED)
    assert assembly.pass_together(release, retirement) == ["enacted", "enacted"]
    assert task_names(versions.current()) == ["first", "second", "larger"]
    assert (task_names(), next_version.draft().previous.slug) == (["second", "larger"], "2.0")


@pytest.mark.parametrize(
    ("slug", "cause"),
    [("2.0", "nothing new"), ("1.0", "is taken"), ("next", "is taken"), ("a/b", "slug")],
)
def test_a_release_needs_a_change_and_a_free_slug(assembly, suite, slug, cause):
    with pytest.raises(Refusal, match=cause):
        assembly.propose("release_suite", slug=slug)


def test_a_vote_closes_a_version_at_once(assembly, suite):
    assembly.decide("close_suite", suite="1.0")
    suite.refresh_from_db()
    assert suite.closes_at <= timezone.now()


def test_a_new_protocol_keeps_the_frozen_tasks_and_caps_only_later_ones(assembly, suite):
    caps = suite.protocol.spec.caps.model_copy(update={"test": 5})
    assembly.decide("change_protocol", **protocol_with(suite, caps=caps))
    assembly.decide("add_task", **task_terms())
    draft = next_version.draft()
    assert draft.protocol.name == "revised" != versions.current().protocol.name
    assert draft.ordered_tasks()[:2] == suite.ordered_tasks()
    assert [task.spec.sizes.test for task in draft.ordered_tasks()] == [8, 8, 5]


def test_a_protocol_must_be_new_in_name_and_substance_and_keep_schedules_in_use(assembly, suite):
    for terms, cause in (
        (protocol_with(suite), "changes no setting"),
        (protocol_with(suite, name=suite.protocol.name, batch_size=2), "Choose a new name"),
        (only_schedule(suite, "five_epochs"), "keep the schedule one_epoch"),
        (protocol_with(suite, seeds=(1, 1)), "seed twice"),
    ):
        with pytest.raises(Refusal, match=cause):
            assembly.propose("change_protocol", **terms)


@pytest.mark.parametrize("order", [1, -1])
def test_a_task_and_a_protocol_without_its_schedule_never_meet(assembly, suite, order):
    motions = [
        ("add_task", task_terms(schedule="five_epochs")),
        ("change_protocol", only_schedule(suite, "one_epoch")),
    ]
    both = [assembly.put(kind, **terms) for kind, terms in motions[::order]]
    assert assembly.pass_together(*both) == ["enacted", "void"]
    assert "five_epochs" in both[1].cause


def test_a_new_protocol_pilots_waiting_tasks_again(assembly, suite):
    waiting = assembly.propose("add_task", **task_terms())
    first_runs = list(waiting.pilot.task.runs.values_list("pk", flat=True))
    assembly.decide("change_protocol", **protocol_with(suite, batch_size=2))
    assert {run.protocol.name for run in waiting.pilot.runs.all()} == {"revised"}
    assert {run.state for run in Run.objects.filter(pk__in=first_runs)} == {"cancelled"}


def test_votes_change_the_reference_and_the_pilot_panel(assembly, suite, hub):
    commit = hub.add_model("acme/newer", model_files()).main
    assembly.decide("change_reference", model="https://huggingface.co/acme/newer")
    assembly.decide("change_pilot_panel", models=["acme/newer"])
    assert next_version.changes(next_version.draft()).reference == f"acme/newer@{commit}"
    assert [model.hub_id for model in pilots.panel()] == ["acme/newer"]


def test_an_organisation_is_admitted_suspended_and_reinstated_by_vote(assembly):
    applicant = make_delegate(admitted=False)
    slug = applicant.organisation.slug
    for kind, status in (("admit", "active"), ("suspend", "suspended"), ("admit", "active")):
        assert assembly.decide(f"{kind}_member", organisation=slug).status == "enacted"
        assert Organisation.objects.get(slug=slug).status == status


def test_a_rejected_applicant_is_told(assembly):
    applicant = make_delegate(admitted=False)
    assembly.decide("admit_member", "no", "no", organisation=applicant.organisation.slug)
    assert "Rejected" in OutboxMail.objects.get(recipient=applicant.email).subject


def test_suspensions_never_leave_a_consortium_that_cannot_second(assembly):
    slugs = [delegate.organisation.slug for delegate in assembly.delegates[1:]]
    both = [assembly.put("suspend_member", organisation=slug) for slug in slugs]
    assert assembly.pass_together(*both) == ["enacted", "void"]


def test_a_vote_appoints_the_chair_without_publishing_an_address(assembly):
    nominee = assembly.seconder
    proposal = assembly.decide("appoint_chair", email=nominee.email.upper())
    assert Delegate.objects.get(is_chair=True) == nominee
    assert "@" not in f"{proposal.title}{proposal.motion}"


def test_a_task_is_read_from_the_hub_at_a_recorded_commit(assembly, suite, hub):
    terms = task_terms()
    rows = terms["files"]["items.csv"]
    commit = hub.add_dataset("acme/numbers", {"items.csv": rows}).main
    definition = terms["definition"] + "hub: {dataset: acme/numbers}\n"
    proposal = assembly.propose("add_task", definition=definition)
    assert proposal.pilot.task.spec.source.revision == commit
    proposals.amend(assembly.proposer, proposal, "Better reasons.")
    assert proposal.motion == proposal.earlier_texts.get().motion
