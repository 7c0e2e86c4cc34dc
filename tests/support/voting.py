"""Driving proposals in tests: a clock to move, a task to upload, and votes from start to end."""

from contextlib import contextmanager
from datetime import datetime, timedelta
from unittest import mock

from django.utils import timezone

from consortium.governance import ballots, proposals, schedule
from consortium.runs.models import Run
from tests.support.factories import finish_run

DEFINITION = """\
name: {name}
title: Which is larger?
description: Two numbers, of which one is larger.
authors: The tests
licence: CC0-1.0
kind: choice
prompt: "{name} {{question}}"
choices: ["{{a}}", "{{b}}"]
answer: right
scoring: {{metric: acc}}
schedule: {schedule}
"""


class Clock:
    """Moves Django's time forward, in every thread of this process."""

    def __init__(self):
        self.ahead = timedelta()

    def skip(self, **length):
        self.ahead += timedelta(**length)

    def reach(self, moment):
        self.ahead += max(timedelta(), moment - timezone.now())


@contextmanager
def movable_clock():
    clock = Clock()

    class Shifted(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime.now(tz) + clock.ahead

    with mock.patch.object(timezone, "datetime", Shifted):
        yield clock


def task_csv(rows=40):
    lines = [f"{n} or {n + 7}?,{n},{n + 7},B" for n in range(0, rows, 2)]
    lines += [f"{n + 7} or {n}?,{n + 7},{n},A" for n in range(1, rows, 2)]
    return "\n".join(["question,a,b,right", *lines, ""]).encode()


def task_terms(name="larger", schedule="one_epoch", rows=40):
    definition = DEFINITION.format(name=name, schedule=schedule)
    return {"definition": definition, "files": {"items.csv": task_csv(rows)}}


def finish_pilot(proposal):
    for run in Run.objects.filter(pilots__proposal=proposal).exclude(state=Run.State.DONE):
        finish_run(run, skill=0.3 + 0.1 * (run.model_id % 5))


class Assembly:
    """Delegates of different voting members. The first proposes, and the second seconds."""

    def __init__(self, delegates, clock):
        self.delegates, self.clock = delegates, clock
        self.proposer, self.seconder = delegates[:2]

    def propose(self, kind, by=None, **terms):
        return proposals.propose(by or self.proposer, kind, "For good reasons.", **terms)

    def put(self, kind, by=None, **terms):
        """A proposal whose vote has just opened."""
        by = by or self.proposer
        proposal = self.propose(kind, by, **terms)
        finish_pilot(proposal)
        proposals.second(self.proposer if by == self.seconder else self.seconder, proposal)
        proposals.open_vote(by, proposal)
        return proposal

    def vote(self, proposal, *choices):
        """One choice for each delegate in turn. With none, all vote yes."""
        for delegate, choice in zip(self.delegates, choices or ["yes"] * 99, strict=False):
            ballots.cast(delegate, proposal, choice)

    def conclude(self, *open_proposals):
        self.clock.reach(max(proposal.vote.closes_at for proposal in open_proposals))
        schedule.advance()
        for proposal in open_proposals:
            proposal.refresh_from_db()

    def decide(self, kind, *choices, **terms):
        proposal = self.put(kind, **terms)
        self.vote(proposal, *choices)
        self.conclude(proposal)
        return proposal

    def pass_together(self, *open_proposals):
        for proposal in open_proposals:
            self.vote(proposal)
        self.conclude(*open_proposals)
        return [proposal.status for proposal in open_proposals]
