from fractions import Fraction
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent
from consortium.members import audit_log
from consortium.members.bylaws import Bylaws
from consortium.members.models import AuditEntry, Delegate, Organisation
from consortium.results.models import Objection
from consortium.runs.models import HubModel, Run
from consortium.spec.errors import Conflict
from consortium.spec.records import canonical_json, digest_of
from consortium.suites.models import Protocol, SuiteVersion, Task


class Proposal(models.Model):
    """A motion and the case for it. Its text can change only while no vote is open or counted."""

    class Status(NamedChoices):
        DRAFT = "draft"
        DISCUSSION = "discussion", "In discussion"
        VOTING = "voting"
        ENACTED = "enacted"
        VOID = "void", "Passed, but void"
        REJECTED = "rejected"
        NO_QUORUM = "no_quorum", "No quorum"
        WITHDRAWN = "withdrawn"

    UNDECIDED = (Status.DRAFT, Status.DISCUSSION, Status.VOTING)

    # That of a class in `motions`. It has no choices, so that a new motion needs no migration.
    kind = models.CharField(max_length=20)
    status = models.CharField(max_length=10, choices=Status, default=Status.DRAFT, db_index=True)
    # None where an audit has called for the vote.
    organisation = models.ForeignKey(
        Organisation, models.PROTECT, null=True, related_name="proposals"
    )
    revision = models.PositiveIntegerField(default=1)
    title = models.CharField(max_length=250)
    motion = models.JSONField()
    rationale = models.TextField()
    seconded_by = models.ForeignKey(Organisation, models.PROTECT, null=True, related_name="+")
    objection = models.ForeignKey(Objection, models.PROTECT, null=True, related_name="proposals")
    created_at = models.DateTimeField(default=timezone.now)
    introduced_at = models.DateTimeField(null=True, help_text="When it stopped being a draft.")
    decided_at = models.DateTimeField(null=True)
    cause = models.TextField(blank=True, help_text="Why it is void, or who withdrew it.")
    pilot_outdated = models.BooleanField(
        default=False, help_text="A vote has closed since any pilot of it was planned."
    )
    suite = models.ForeignKey(
        SuiteVersion,
        models.PROTECT,
        null=True,
        related_name="proposals",
        help_text="The version that its enactment shaped, released or closed.",
    )

    permanent = Permanent(
        "{row}.status NOT IN ('draft', 'discussion')",
        but=("status", "decided_at", "cause", "suite"),
    )

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return f"/proposals/{self.pk}/"

    @property
    def subject(self) -> str:
        """Its name in the audit log."""
        return f"proposal {self.pk}"

    @property
    def text_digest(self) -> str:
        text = {"revision": self.revision, "motion": self.motion, "rationale": self.rationale}
        return digest_of(canonical_json(text))

    @property
    def vote(self) -> "Vote | None":
        """The vote on the present text, if one has been opened."""
        return next((vote for vote in self.votes.all() if vote.revision == self.revision), None)

    @property
    def earlier_votes(self) -> "list[Vote]":
        """Those that an amendment has abandoned."""
        return list(self.votes.filter(revision__lt=self.revision).order_by("revision"))

    @property
    def is_seconded(self) -> bool:
        """A second counts only while it comes from a voting member of another bloc."""
        seconder, bloc = self.seconded_by, self.organisation and self.organisation.bloc
        return bool(seconder and seconder.can_vote and seconder.bloc != bloc)

    def require_revision(self, read: int | None) -> None:
        if read not in (None, self.revision):
            raise Conflict("The proposal has been amended since you read it. Read it again.")


class EarlierText(models.Model):
    """What a proposal said before an amendment."""

    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="earlier_texts")
    revision = models.PositiveIntegerField()
    title = models.CharField(max_length=250)
    motion = models.JSONField()
    rationale = models.TextField()
    replaced_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        ordering = ["revision"]
        constraints = [
            models.UniqueConstraint(fields=["proposal", "revision"], name="one_text_a_revision")
        ]

    def __str__(self) -> str:
        return self.title


class Comment(models.Model):
    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="comments")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="+")
    delegate = models.ForeignKey(Delegate, models.PROTECT, related_name="+")
    text = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"comment {self.pk}"


class Vote(models.Model):
    """One revision of a proposal, put to a fixed electorate under fixed rules."""

    class Outcome(NamedChoices):
        PASSED = "passed"
        REJECTED = "rejected"
        NO_QUORUM = "no_quorum", "No quorum"
        ABANDONED = "abandoned"

    proposal = models.ForeignKey(Proposal, models.PROTECT, related_name="votes")
    revision = models.PositiveIntegerField()
    bylaws = models.JSONField()
    majority = models.CharField(max_length=5, help_text="The share of yes plus no that passes it.")
    opened_at = models.DateTimeField()
    closes_at = models.DateTimeField()
    reminder_due_at = models.DateTimeField(null=True)
    outcome = models.CharField(max_length=10, choices=Outcome, blank=True, db_index=True)

    permanent = Permanent("{row}.outcome <> ''")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["proposal", "revision"], name="one_vote_a_revision"),
            models.UniqueConstraint(
                fields=["proposal"], condition=Q(outcome=""), name="one_open_vote_a_proposal"
            ),
        ]

    def __str__(self) -> str:
        return f"vote on proposal {self.proposal_id}"

    @cached_property
    def rules(self) -> Bylaws:
        return Bylaws.as_adopted(self.bylaws)

    @property
    def thresholds(self) -> tuple[Fraction, Fraction]:
        return Fraction(self.rules.quorum), Fraction(self.majority)

    @property
    def is_open(self) -> bool:
        return not self.outcome and timezone.now() < self.closes_at

    @property
    def is_counted(self) -> bool:
        """An abandoned vote is never counted: its ballots would foretell the vote that follows."""
        return self.outcome not in ("", self.Outcome.ABANDONED)


class Elector(models.Model):
    """An organisation that could vote when the vote opened. Those of one bloc share a ballot."""

    vote = models.ForeignKey(Vote, models.PROTECT, related_name="electors")
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="+")
    bloc = models.ForeignKey(Organisation, models.PROTECT, related_name="+")
    barred = models.BooleanField(default=False, help_text="Recused from the start, by rule.")

    permanent = Permanent()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["vote", "organisation"], name="one_elector_a_member")
        ]

    def __str__(self) -> str:
        return self.organisation.name


class Ballot(models.Model):
    """A change of mind is a further ballot: a bloc's last one counts, and the others are kept."""

    class Choice(NamedChoices):
        YES = "yes"
        NO = "no"
        ABSTAIN = "abstain"
        RECUSE = "recuse"

    vote = models.ForeignKey(Vote, models.PROTECT, related_name="ballots")
    elector = models.ForeignKey(Elector, models.PROTECT, related_name="+")
    delegate = models.ForeignKey(Delegate, models.PROTECT, related_name="+")
    choice = models.CharField(max_length=7, choices=Choice)
    cast_at = models.DateTimeField()
    sealed = models.JSONField(default=dict, help_text="What its entry in the audit log commits to.")
    entry = models.OneToOneField(
        AuditEntry, models.PROTECT, null=True, related_name="+", help_text="Made at the count."
    )

    permanent = Permanent(
        "EXISTS (SELECT 1 FROM governance_vote WHERE id = {row}.vote_id AND outcome <> '')",
        closed=True,
    )

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"ballot {self.pk}"

    @property
    def commitment(self) -> str:
        """The ballot's code: after the count, an entry of the audit log must contain it."""
        return audit_log.commitment(self.sealed)


class PilotPanel(models.Model):
    """The models that try a proposed task, beside the reference. The newest panel is in force."""

    members = models.ManyToManyField(HubModel, related_name="+")
    adopted_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    def __str__(self) -> str:
        return f"pilot panel {self.pk}"


class Pilot(models.Model):
    """The reference and the panel, run on a proposed task and on the tasks that it would join.

    With no `task`, it is the `reference` that is proposed, and it runs beside the present one.
    """

    proposal = models.OneToOneField(Proposal, models.PROTECT, related_name="pilot")
    task = models.ForeignKey(Task, models.PROTECT, null=True, related_name="pilots")
    replaces = models.ForeignKey(Task, models.PROTECT, null=True, related_name="+")
    protocol = models.ForeignKey(Protocol, models.PROTECT, related_name="+")
    reference = models.ForeignKey(HubModel, models.PROTECT, related_name="+")
    floor = models.FloatField()
    runs = models.ManyToManyField(Run, related_name="pilots")
    told = models.CharField(
        max_length=8, blank=True, help_text="The ending that the proposer has heard of, if any."
    )

    def __str__(self) -> str:
        return f"pilot of {self.task or self.reference}"

    @property
    def is_finished(self) -> bool:
        return not self.runs.exclude(state=Run.State.DONE).exists()
