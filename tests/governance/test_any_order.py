"""Whatever members do with tasks, and in whatever order, no outsider reads a sealed test row."""

import os
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from django.db import transaction
from django.test import Client
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from consortium.governance import next_version, pilots, proposals
from consortium.governance.models import EarlierText, Proposal
from consortium.governance.motions import entering
from consortium.spec.errors import Refusal
from consortium.suites.models import SuiteVersion, Task
from tests.support import factories as make
from tests.support import riddles
from tests.support.voting import finish_pilot

pytestmark = pytest.mark.slow

# Stretches of one collection, so that tasks keep running into each other's rows.
stretches = st.builds(
    lambda at, n: range(10 * at, 10 * (at + n)), st.integers(0, 14), st.integers(1, 3)
)
data = st.builds(riddles.files, stretches, st.none() | stretches, st.sampled_from(["jsonl", "csv"]))
wordings = st.sampled_from(sorted(riddles.WORDINGS))
mostly = st.sampled_from([True, True, True, False])
causes = st.sampled_from(["", "defeated", "compromised"])
picks = st.integers(0, 5)


def pick(rows, number):
    rows = list(rows)
    return rows[number % len(rows)]


def undecided():
    return Proposal.objects.filter(status__in=("draft", "discussion")).order_by("pk")


def coming():
    return next_version.so_far().tasks.filter(name__startswith="riddles").order_by("pk")


def sealed():
    tasks = Task.objects.filter(record__definition__sealed=True, opening=None)
    return tasks.filter(digest__in=ever_shown()).order_by("pk")


def ever_shown():
    texts = [*Proposal.objects.exclude(introduced_at=None), *EarlierText.objects.all()]
    return {text.motion["entering"]["task_digest"] for text in texts if "entering" in text.motion}


class Members(RuleBasedStateMachine):
    """Two members bring tasks. A third votes, and reads all that it can after every step."""

    def __init__(self, assembly, done):
        super().__init__()
        self.savepoint = transaction.savepoint()
        self.assembly, self.done = assembly, done
        random.seed(0)
        self.outsider = Client(headers=make.bearer(assembly.delegates[2]))
        self.read, self.opened, self.secrets, self.finished = set(), set(), {}, set()

    def teardown(self):
        transaction.savepoint_rollback(self.savepoint)

    def attempt(self, name, act, *arguments, **terms):
        try:
            outcome = act(*arguments, **terms)
        except Refusal:
            self.done[f"{name}, refused"] += 1
            return None
        self.done[name] += 1
        return outcome

    def mover(self, proposal):
        return next(d for d in self.assembly.delegates if d.organisation == proposal.organisation)

    def carry(self, proposal):
        mover = self.mover(proposal)
        if proposal.status == "draft":
            proposals.introduce(mover, proposal)
        finish_pilot(proposal)
        Proposal.objects.filter(pk=proposal.pk).update(pilot_outdated=False)
        if not proposal.seconded_by:
            proposals.second(self.assembly.delegates[2], proposal)
        proposals.open_vote(mover, proposal)
        self.assembly.pass_together(proposal)
        return proposal

    def decide(self, kind, **terms):
        return self.attempt(kind, lambda: self.carry(self.assembly.propose(kind, **terms)))

    @initialize(rows=stretches, seal=mostly, wording=wordings)
    def begin_with_a_task_in_service_and_one_in_discussion(self, rows, seal, wording):
        terms = {"definition": riddles.definition(seal, wording), "files": riddles.files(rows)}
        assert self.decide("add_task", **terms)
        self.release()
        self.propose(riddles.files(range(rows.stop, rows.stop + 20)), True, wording, True, True, 0)

    @rule(files=data, seal=mostly, wording=wordings, shown=mostly, first=mostly, name=picks)
    def propose(self, files, seal, wording, shown, first, name):
        by, written = self.assembly.delegates[not first], (seal, wording, f"riddles{name}")
        terms = {"definition": riddles.definition(*written), "files": files, "draft": not shown}
        self.attempt("propose", self.assembly.propose, "add_task", by, **terms)

    @precondition(lambda self: coming())
    @rule(which=picks, files=data, seal=mostly, wording=wordings, cause=causes)
    def renew(self, which, files, seal, wording, cause):
        name = pick(coming(), which).name
        terms = {"definition": riddles.definition(seal, wording, name), "files": files}
        self.attempt(
            "renew", self.assembly.propose, "replace_task", task=name, cause=cause, **terms
        )

    @precondition(lambda self: undecided())
    @rule(which=picks, files=data, seal=mostly, wording=wordings)
    def amend(self, which, files, seal, wording):
        before = riddles.task_of(proposal := pick(undecided(), which))
        terms = {"definition": riddles.definition(seal, wording, before.name), "files": files}
        self.attempt("amend", proposals.amend, self.mover(proposal), proposal, **terms)

    @precondition(lambda self: undecided())
    @rule(which=picks, wording=wordings, same_seal=mostly, more=st.none() | stretches)
    def reword_or_add_rows(self, which, wording, same_seal, more):
        before = riddles.task_of(proposal := pick(undecided(), which))
        were, seal = riddles.splits(before), before.is_sealed == same_seal
        terms = {"definition": riddles.definition(seal, wording, before.name, "Reworded")}
        if more:
            terms["files"] = riddles.files(sorted(set(more).union(*were.values())))
        self.attempt("reword", proposals.amend, self.mover(proposal), proposal, **terms)
        if same_seal and proposal.introduced_at:
            now = riddles.splits(riddles.task_of(proposal))
            assert all(were[split] <= now[split] for split in were), "a row has moved"

    @precondition(lambda self: undecided())
    @rule(which=picks, release=mostly)
    def enact(self, which, release):
        if self.attempt("enact", self.carry, pick(undecided(), which)) and release:
            self.release()

    @precondition(lambda self: undecided())
    @rule(which=picks)
    def withdraw(self, which):
        proposal = pick(undecided(), which)
        self.attempt("withdraw", proposals.withdraw, self.mover(proposal), proposal)

    @precondition(lambda self: coming())
    @rule(which=picks, cause=causes, release=mostly)
    def retire(self, which, cause, release):
        self.decide("retire_task", task=pick(coming(), which).name, cause=cause)
        if release:
            self.release()

    def release(self):
        self.decide("release_suite", slug=f"{SuiteVersion.objects.count()}.5")

    @precondition(lambda self: sealed())
    @rule(which=picks)
    def open(self, which):
        task = pick(sealed(), which)
        if self.decide("open_task", task=task.digest):
            self.opened |= riddles.split(task, "test")

    @invariant()
    def no_outsider_reads_a_row_that_is_or_becomes_sealed(self):
        for task in sealed().exclude(pk__in=self.secrets):
            self.secrets[task.pk] = riddles.split(task, "test")
            assert not self.secrets[task.pk] & self.read, "a readable row has been sealed"
        for task in Task.objects.filter(name__startswith="riddles"):
            addresses = [f"/api/v1/snapshots/{each}" for each in task.record["snapshots"].values()]
            for address in {*addresses, f"/api/v1/tasks/{task.digest}/checks"} - self.finished:
                answer = self.outsider.get(address)
                self.read |= riddles.numbers_in(answer.getvalue().decode())
                if answer.status_code == 200:  # What it gives never changes.
                    self.finished.add(address)
        assert not set().union(*self.secrets.values()) & self.read - self.opened
        serving = [*coming(), *Task.objects.filter(suites__in=SuiteVersion.objects.open())]
        assert not any(self.secrets.get(task.pk, set()) & self.read for task in serving)


@pytest.mark.django_db
def test_no_outsider_reads_a_row_that_is_or_becomes_a_sealed_test_row(assembly, monkeypatch):
    # Salts seed the draws, and a history must come out the same when it is played again.
    seeded = SimpleNamespace(token_hex=lambda size: random.randbytes(size).hex())
    monkeypatch.setattr(entering, "secrets", seeded)
    make.set_bylaws(task_service_days=0, overlap_days=0)
    pilots.set_panel([])
    make.make_suite("1.0", [make.make_task("first", test=4, train=4)])
    done, examples = Counter(), int(os.environ.get("CONSORTIUM_TEST_HISTORIES", 8))
    histories = settings(max_examples=examples, stateful_step_count=20)
    run_state_machine_as_test(lambda: Members(assembly, done), settings=histories)
    print(dict(sorted(done.items())))
    refused = sum(count for act, count in done.items() if act.endswith("refused"))
    assert 0 < refused < done.total() - 4 * examples, done
