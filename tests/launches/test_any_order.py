"""A vendor acts in any order, through the API, and the site is held to what it asked for.

Nothing is public before its time, what is due is published, and the ledger adds up. Time is counted
in whole days. CONSORTIUM_TEST_HISTORIES sets how many histories are tried.
"""

import os
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.core.cache import caches
from django.db import transaction
from django.test import Client
from django.utils import timezone
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from consortium.operations.tick import tick
from consortium.runs.models import HubModel, Run
from tests.support import factories as make
from tests.support.launches import PRIVATE, evidence_parts, zipped
from tests.support.stand_ins.hub import fake_weights

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

REVIEW_DAYS, QUOTA, QUOTA_DAYS = 2, 6, 30
# What is submitted, and the repository that has the same files and is private until its launch.
LAUNCHED_AS = {
    "acme/secret-a": "acme/launch-a",
    "acme/open-b": "acme/launch-b",
    "acme/secret-c": "acme/launch-c",
}
WITH_PEAK, OTHER_FILES, TYPO = "acme/secret-c", "acme/changed", "acme/typo"
PUBLIC_PAGES = ("/", "/queue/", "/feed.atom", "/api/v1/results.csv", "/api/v1/audit?limit=1000")

sources, picks = st.sampled_from(list(LAUNCHED_AS)), st.integers(0, 3)
# A number is so many days from today.
whens = st.sampled_from([None, 1, "now", 3, 10, "hold", -1])
dates = st.sampled_from([None, None, 1, 10])
additions = st.sampled_from(["", "Saw task one.", "Saw nothing."])


@dataclass
class Plan:
    """What the vendor has asked for. `day` is that of its release or listing, if it has one."""

    id: str
    name: str
    day: int | None = None
    declared: list = field(default_factory=list)
    ended: bool = False
    public: bool = False

    def add(self, text):
        self.declared += [text] if text and text not in self.declared else []


@dataclass
class Launch(Plan):
    source: str = ""
    suite: str = ""
    held: bool = False
    not_before: int = 0
    review_asked: bool = False
    review_ends: int | None = None
    result: str | None = None
    sent: int = 0
    cost: float = 0


class Vendor(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.outsider, self.saved = world, Client(), transaction.savepoint()
        self.launches, self.self_runs, self.today = [], {}, 0
        world.seen["histories"] += 1
        self.on_hub, self.named_by_rival = {"acme/open-b"}, set()
        world.clock.ahead = timedelta()
        self.start = timezone.now() - timedelta(hours=1)
        for name in LAUNCHED_AS.values():
            world.hub.repositories["model", name].private = True
        for cache in caches.all():
            cache.clear()

    def teardown(self):
        transaction.savepoint_rollback(self.saved)

    def post(self, route, **body):
        return self.world.vendor.post(f"/api/v1{route}", body, "application/json")

    def get(self, route):
        return self.world.vendor.get(f"/api/v1{route}").json()

    def timing(self, key, when):
        if isinstance(when, int):
            return {key: (self.start + timedelta(days=self.today + when)).isoformat()}
        return {when: True} if when else {}

    def is_due(self, day):
        return day is not None and day <= self.today

    def moved(self, day, when):
        """The day after asking for `when`, and whether that is taken."""
        if when == "hold":
            return None, True
        if isinstance(when, int) and when > 0:
            return self.today + when, True
        if when is None or self.is_due(day):
            return day, True
        return self.today, when == "now"

    def pending(self):
        return [each for each in self.launches if not (each.public or each.ended)]

    def pick(self, index):
        """Mostly one that can still change, since acts on the others are only refused."""
        among = (index < 3 and self.pending()) or self.launches
        return among[index % len(among)]

    def expect(self, act, answer, taken):
        assert (answer.status_code < 300) == taken and answer.status_code < 500, answer.text
        self.world.seen[f"{act} {'taken' if taken else 'refused'}"] += 1
        return taken

    # Submissions

    @initialize(source=sources, day=st.sampled_from([3, 10]), unready=st.booleans())
    def schedule_a_launch(self, source, day, unready):
        """Half of the histories start where only its time stands between it and the public."""
        self.submit(source, "1.0", hold=True, date=None)
        self.release(0, "right", day)
        if not unready:
            self.open_review(0)
            self.make_public_and_wait(0, REVIEW_DAYS)

    @rule(source=sources, suite=st.sampled_from(["1.0", "2.0"]), hold=st.booleans(), date=dates)
    def submit(self, source, suite, hold, date):
        asked = {"model": source, "suite": suite, "peak": source == WITH_PEAK, "hold": hold}
        dated = asked | self.timing("publish_after", date)
        if launch := self.pay("submit", source, asked, "/submissions", dated):
            launch.held |= not launch.public and (hold or "secret" in source)
            launch.not_before = max(launch.not_before, self.today + date if date else 0)

    @precondition(lambda self: any(each.public and each.suite == "1.0" for each in self.launches))
    @rule(index=picks)
    def carry_over(self, index):
        done = [each for each in self.launches if each.public and each.suite == "1.0"]
        old = done[index % len(done)]
        asked = {"model": old.name, "suite": "2.0", "peak": old.source == WITH_PEAK}
        route = f"/results/{old.result}/carry-over"
        self.pay("carry", old.source, asked, route, {"suite": "2.0"})

    def pay(self, act, source, asked, route, body):
        quote = self.post("/checks", **asked).json()["expected"]
        answer = self.post(route, **body)
        if answer.status_code == 409:  # It is too late to hold it, or a rival's result ranks.
            assert "too late to hold" in answer.text or "on its board" in answer.text
            return None
        if not self.expect(act, answer, quote["cost"] <= quote["quota_left"]):
            return None
        id, suite = answer.json()["id"], asked["suite"]
        if answer.status_code == 201:
            new = Launch(id, asked["model"], source=source, suite=suite, sent=self.today)
            self.launches.append(new)
        (launch,) = (each for each in self.launches if each.id == id)
        assert (launch.source, launch.suite, launch.ended) == (source, suite, False)
        launch.cost += quote["cost"]
        return launch

    @rule(index=picks, name=st.sampled_from(["right", TYPO, OTHER_FILES]))
    def rename(self, index, name):
        self.release(index, name, None)

    @rule(index=picks, name=st.sampled_from([None, "right", None, OTHER_FILES]), when=whens)
    def release(self, index, name, when):
        launch = self.pick(index)
        name = LAUNCHED_AS[launch.source] if name == "right" else name
        named = {"model": name} if name else {}
        answer = self.post(f"/submissions/{launch.id}/release", **named, **self.timing("at", when))
        if launch.public:
            assert answer.status_code in (200, 409)
            return
        day, taken = self.moved(launch.day, when)
        taken &= launch.held and not launch.ended
        taken &= when is not None or self.is_due(day) or bool(name and day is not None)
        taken &= not (self.is_due(day) and (name or launch.name) == OTHER_FILES)
        if self.expect("release", answer, taken):
            launch.day, launch.name = day, name or launch.name

    @precondition(lambda self: any(each.held and not each.review_asked for each in self.pending()))
    @rule(index=picks)
    def open_review(self, index):
        launch = self.pick(index)
        taken = launch.held and not (launch.public or launch.ended)
        if self.expect("review", self.post(f"/submissions/{launch.id}/review"), taken):
            launch.review_asked = True

    @rule(index=picks, when=whens.filter(lambda when: when != "hold"), text=additions)
    def amend(self, index, when, text):
        launch, said = self.pick(index), self.timing("publish_after", when)
        answer = self.post(f"/submissions/{launch.id}/amendments", trained_on_suite=text, **said)
        day, taken = self.moved(launch.not_before, when)
        taken &= bool(said or text) and not (launch.public or launch.ended)
        if self.expect("amend", answer, taken):
            launch.not_before = day
            launch.add(text)

    @precondition(lambda self: self.pending())
    @rule(index=picks)
    def withdraw_or_cancel(self, index):
        launch = self.pick(index)
        if launch.result:
            answer = self.post(f"/results/{launch.result}/withdrawal")
            launch.ended |= self.expect("withdraw", answer, not (launch.public or launch.ended))
        elif self.expect("cancel", self.post(f"/submissions/{launch.id}/cancel"), True):
            launch.ended, launch.cost = True, 0

    # Self-run results

    @rule(file=st.integers(0, 1), name=st.integers(0, 2), when=whens, text=additions)
    def send_evidence(self, file, name, when, text):
        plan = self.self_runs.get(file) or Plan("", f"hidden-{file}-0")
        said = self.said_of_self_run(file, name, when, text)
        evidence = zipped(self.world.evidence[file])
        answer = self.world.vendor.post("/api/v1/self-runs", said | {"evidence": evidence})
        if self.restate(plan, answer, said, when, bool(when or (plan.id and not plan.ended))):
            plan.id, plan.ended, self.self_runs[file] = answer.json()["id"], False, plan

    @precondition(lambda self: self.self_runs)
    @rule(index=picks, name=st.integers(0, 2), when=whens, text=additions)
    def amend_self_run(self, index, name, when, text):
        file, plan = list(self.self_runs.items())[index % len(self.self_runs)]
        said = self.said_of_self_run(file, name, when, text)
        answer = self.post(f"/self-runs/{plan.id}/amendments", **said)
        self.restate(plan, answer, said, when, any(said.values()) and not plan.ended)

    def said_of_self_run(self, file, name, when, text):
        name = f"hidden-{file}-{name}" if name else ""
        return {"name": name, "trained_on_suite": text} | self.timing("publish_after", when)

    def restate(self, plan, answer, said, when, possible):
        if plan.public:
            assert answer.status_code in (200, 409)
            return False
        day, taken = self.moved(plan.day, when)
        if taken := self.expect("self-run", answer, taken and possible):
            plan.day, plan.name = day, said["name"] or plan.name
            plan.add(said["trained_on_suite"])
        return taken

    @precondition(lambda self: self.self_runs)
    @rule(index=picks)
    def withdraw_self_run(self, index):
        plan = list(self.self_runs.values())[index % len(self.self_runs)]
        answer = self.post(f"/self-runs/{plan.id}/withdrawal")
        if self.expect("withdraw self-run", answer, not plan.public):
            plan.ended, plan.day = True, None

    # The rest of the world

    @rule(index=picks)
    def rival_submits(self, index):
        name = sorted(self.on_hub)[index % len(self.on_hub)]
        body = {"model": name, "suite": "1.0"}
        assert self.world.rival.post("/api/v1/submissions", body, "application/json").json()["id"]
        self.named_by_rival.add(name)

    @rule(index=picks, days=st.sampled_from([1, 2]))
    def make_public_and_wait(self, index, days):
        name = LAUNCHED_AS[self.pick(index).source]
        self.world.hub.repositories["model", name].private = False
        self.on_hub.add(name)
        self.wait(0, work=True)
        self.wait(days, work=True)

    @rule(days=st.sampled_from([1, 10, 0, 2, 25]), work=st.sampled_from([True, True, False]))
    def wait(self, days, work):
        """With `work`, the workers empty the queue, and so all that is due must be published."""
        self.world.clock.skip(days=days)
        self.today += days
        assert not tick()
        while work and (queued := Run.objects.filter(state=Run.State.QUEUED)):
            for run in queued.filter(original=None):
                make.finish_run(run)
            make.pass_audits_of(Run.objects.all())
            assert not tick()
        for plan in self.self_runs.values():
            self.world.seen["listed"] += not plan.public and self.is_due(plan.day)
            plan.public = self.is_due(plan.day)
        for launch in self.pending():
            self.follow(launch, must_publish=work)
        self.nothing_unpublished_is_named()

    def follow(self, launch, must_publish):
        launch.result = self.get(f"/submissions/{launch.id}")["result_id"]
        assert launch.result or not must_publish
        released = not launch.held or self.is_due(launch.day)
        if launch.result and launch.review_ends is None and (released or launch.review_asked):
            launch.review_ends = self.today + REVIEW_DAYS
        launch.review_asked |= bool(launch.result) and released
        twins = [
            each
            for each in self.launches
            if (each.suite, each.name, each.ended) == (launch.suite, launch.name, False)
            if each is not launch and (each.public or not each.held)
        ]
        due = released and self.is_due(launch.review_ends) and self.is_due(launch.not_before)
        due &= launch.name in self.on_hub and not (launch.held and twins)
        launch.public = self.outsider.get(f"/api/v1/results/{launch.result}").status_code == 200
        assert due or not launch.public, f"It is public before its time: {launch}"
        assert launch.public or not (due and must_publish), f"It is due, and not public: {launch}"
        self.world.seen["published held" if launch.held else "published"] += launch.public

    # What must always hold

    def nothing_unpublished_is_named(self):
        plans = [*self.launches, *self.self_runs.values()]
        known = {plan.name for plan in plans if plan.public} | self.named_by_rival
        names = {*LAUNCHED_AS, *LAUNCHED_AS.values(), TYPO, *(plan.name for plan in plans)}
        for address in PUBLIC_PAGES:
            page = self.outsider.get(address)
            assert page.status_code == 200
            text = page.getvalue().decode()
            assert [name for name in names - known if name in text] == [], address

    @invariant()
    def an_outsider_sees_just_what_is_published_as_it_was_asked_for(self):
        results = self.outsider.get("/api/v1/results").json()["items"]
        own = {each["result_id"] for each in self.get("/submissions")["items"]}
        shown = {each["id"]: each["model"] for each in results if each["id"] in own}
        assert shown == {each.result: each.name for each in self.launches if each.public}
        listed = self.outsider.get("/api/v1/self-runs").json()["items"]
        assert {each["id"]: each["model"] for each in listed} == {
            plan.id: plan.name for plan in self.self_runs.values() if plan.public
        }
        for plan in self.self_runs.values():
            assert (self.outsider.get(f"/api/v1/self-runs/{plan.id}").status_code == 200) == (
                plan.public
            )

    @invariant()
    def no_declaration_shrinks(self):
        for plan in self.self_runs.values():
            said = self.get(f"/self-runs/{plan.id}")
            assert said["trained_on_suite"] == "\n\n".join(plan.declared)
        for launch in filter(lambda each: each.declared, self.launches):
            said = self.get(f"/submissions/{launch.id}")["trained_on_suite"]
            assert set(launch.declared) <= set(said.split("\n\n"))

    @invariant()
    def the_ledger_adds_up(self):
        self.world.seen["steps"] += 1
        book = self.get("/quota")
        costs = {line["submission"]: line["cost"] for line in book["items"]}
        recent = [each for each in self.launches if self.today < each.sent + QUOTA_DAYS]
        quoted = {each.id: each.cost for each in recent}
        assert costs == pytest.approx(quoted, abs=1e-3)
        assert min(costs.values(), default=0) >= 0
        assert book["spent"] == pytest.approx(sum(costs.values()), abs=1e-3)
        assert 0 <= book["left"] == pytest.approx(QUOTA - book["spent"], abs=1e-3)


@pytest.fixture
def world(vendor, hub, clock):
    rules = {"review_days": REVIEW_DAYS, "submission_quota": QUOTA}
    make.set_bylaws(retest_share=0, retrain_share=0, **rules)
    one, two = make.make_task("one"), make.make_task("two")
    first = make.make_suite("1.0", [one], peak_rates=[2e-4])
    make.make_suite("2.0", [one, two], peak_rates=[2e-4])
    for size, (source, launch) in enumerate(LAUNCHED_AS.items(), 100):
        files = make.model_files(**{"model.safetensors": fake_weights(size)})
        hub.add_model(source, files, **PRIVATE if "secret" in source else {})
        hub.add_model(launch, files, **PRIVATE)
    hub.add_model(OTHER_FILES, make.model_files())
    own = [
        HubModel(hub_id=f"hidden-{n}-0", revision=f"{n}" * 40, files=make.make_model().files)
        for n in range(2)
    ]
    return SimpleNamespace(
        hub=hub,
        clock=clock,
        vendor=Client(headers=make.bearer(vendor)),
        rival=Client(headers=make.bearer(make.make_delegate(kind="vendor"))),
        evidence=[evidence_parts(first, model) for model in own],
        seen=Counter(),
    )


def test_a_launch_does_what_was_asked_in_any_order(world):
    examples = int(os.environ.get("CONSORTIUM_TEST_HISTORIES", 10))
    # Shrinking a history takes minutes, and these are short enough to read as they are.
    limits = settings(max_examples=examples, stateful_step_count=25, phases=[Phase.generate])
    run_state_machine_as_test(lambda: Vendor(world), settings=limits)
    print(dict(sorted(world.seen.items())))
    assert world.seen["published held"], "The histories were too tame."
