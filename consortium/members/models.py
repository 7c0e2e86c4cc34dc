from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from consortium.core.choices import NamedChoices
from consortium.core.triggers import Permanent


class Organisation(models.Model):
    class Kind(NamedChoices):
        VOTING = "voting", "Voting member"
        ASSOCIATE = "associate", "Associate member"
        VENDOR = "vendor", "Vendor"

    class Status(NamedChoices):
        APPLICANT = "applicant"
        ACTIVE = "active"
        SUSPENDED = "suspended"
        LAPSED = "lapsed", "Application ended"

    slug = models.SlugField(max_length=80, unique=True)
    name = models.CharField(max_length=120)
    website = models.URLField(blank=True)
    statement = models.TextField(blank=True, help_text="What it said when it applied.")
    kind = models.CharField(max_length=12, choices=Kind)
    status = models.CharField(max_length=12, choices=Status, default=Status.APPLICANT)
    affiliate_of = models.ForeignKey(
        "self", models.PROTECT, null=True, blank=True, related_name="affiliates"
    )
    created_at = models.DateTimeField(default=timezone.now)
    admitted_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        ordering = ["name"]
        constraints = [
            models.UniqueConstraint(
                Lower("name"),
                condition=~models.Q(status="lapsed"),
                name="organisation_name_is_unique",
            )
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def bloc(self) -> int:
        """Affiliates share one vote, which goes by the id of the organisation at their head."""
        return self.affiliate_of_id or self.pk

    @property
    def can_submit(self) -> bool:
        return self.status == self.Status.ACTIVE

    @property
    def is_member(self) -> bool:
        return self.can_submit and self.kind != self.Kind.VENDOR

    @property
    def can_vote(self) -> bool:
        return self.can_submit and self.kind == self.Kind.VOTING


class DelegateManager(BaseUserManager["Delegate"]):
    def get_by_natural_key(self, username: str | None) -> "Delegate":
        return self.get(email__iexact=username)


class Delegate(AbstractBaseUser):
    """A person who acts for an organisation. One who is removed stays on record, inactive."""

    email = models.EmailField(unique=True)
    name = models.CharField(max_length=120, blank=True)
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="delegates")
    is_active = models.BooleanField(default=True)
    is_chair = models.BooleanField(default=False)
    is_staff = models.BooleanField(default=False, help_text="An operator, who may read the admin.")
    created_at = models.DateTimeField(default=timezone.now)
    second_factor_since = models.DateTimeField(null=True, blank=True)

    # The token that this request came with. It is None on a page.
    acting_through: "ApiToken | None" = None

    objects: ClassVar[DelegateManager] = DelegateManager()

    USERNAME_FIELD = EMAIL_FIELD = "email"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("email"), name="delegate_email_is_unique")]

    def __str__(self) -> str:
        return self.name or self.email

    @property
    def public_name(self) -> str:
        """Never the address."""
        return f"{self.name or 'a delegate'} of {self.organisation}"

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """A new second factor ends the other sessions, as a new password does."""
        of_password: str = super()._get_session_auth_hash(secret)  # type: ignore[misc]
        since = self.second_factor_since
        return f"{of_password} {since.timestamp()}" if since else of_password


class Invitation(models.Model):
    organisation = models.ForeignKey(Organisation, models.PROTECT, related_name="invitations")
    email = models.EmailField()
    invited_by = models.ForeignKey(Delegate, models.PROTECT, null=True, related_name="+")
    as_chair = models.BooleanField(default=False)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.email


class ApiToken(models.Model):
    delegate = models.ForeignKey(Delegate, models.PROTECT, related_name="tokens")
    name = models.CharField(max_length=60)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    submit_only = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name


class BylawsVersion(models.Model):
    number = models.PositiveIntegerField(unique=True)
    rules = models.JSONField()
    adopted_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    def __str__(self) -> str:
        return f"Bylaws, version {self.number}"


class Resolution(models.Model):
    """One version of a text that the members have voted in."""

    class Topic(NamedChoices):
        RUN_RULES = "run-rules", "Run rules"
        FAIR_USE = "fair-use", "Fair use of results"
        TERMS = "terms", "Terms"

    topic = models.CharField(max_length=20, choices=Topic)
    number = models.PositiveIntegerField()
    text = models.TextField()
    adopted_at = models.DateTimeField(default=timezone.now)

    permanent = Permanent()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["topic", "number"], name="one_resolution")]

    def __str__(self) -> str:
        return self.get_topic_display()

    def get_absolute_url(self) -> str:
        return f"/resolutions/{self.topic}/{self.number}/"


class AuditEntry(models.Model):
    """One act. `sealed` is never shown: the chain covers only its salted digest, `commitment`."""

    number = models.PositiveBigIntegerField(primary_key=True)
    at = models.DateTimeField()
    actor = models.SlugField(blank=True, help_text="The organisation; blank for the consortium.")
    act = models.CharField(max_length=60)
    subject = models.CharField(max_length=200)
    details = models.JSONField()
    sealed = models.JSONField(null=True)
    commitment = models.CharField(max_length=64, blank=True)
    previous = models.CharField(max_length=64, unique=True)
    digest = models.CharField(max_length=64, unique=True)

    permanent = Permanent()

    class Meta:
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.number}: {self.act} {self.subject}"


class OutboxMail(models.Model):
    """Mail waits here, so that it is sent only if its cause commits and survives a mail outage."""

    recipient = models.EmailField()
    subject = models.CharField(max_length=250)
    body = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now, db_index=True)

    class Meta:
        db_table = "members_letter"

    def __str__(self) -> str:
        return self.subject


class Retry(models.Model):
    """Work that has failed and will be tried again. The row lasts until it succeeds."""

    work = models.CharField(max_length=80)
    subject = models.CharField(max_length=120)
    cause = models.TextField()
    failures = models.PositiveIntegerField(default=0)
    since = models.DateTimeField(default=timezone.now)
    due_at = models.DateTimeField(default=timezone.now)

    class Meta:
        db_table = "members_setback"
        constraints = [models.UniqueConstraint(fields=["work", "subject"], name="one_setback")]

    def __str__(self) -> str:
        return f"{self.work}: {self.subject}"
