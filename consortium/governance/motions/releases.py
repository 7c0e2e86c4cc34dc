"""Motions to release the next suite version, and to close an earlier one."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Any, Self

from django.utils import timezone
from pydantic import Field

from consortium.governance import next_version, secrecy
from consortium.governance.models import Kind
from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.next_version import Contents
from consortium.members.bylaws import Bylaws
from consortium.runs.submissions import submitting
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.task import Line, Paragraph
from consortium.suites import versions
from consortium.suites.models import Protocol, SuiteVersion, Task

SLUG = r"^[a-z0-9][a-z0-9._-]*$"


class ReleaseSuite(Motion):
    """It releases exactly the contents that the members saw, or nothing."""

    kind = Kind.RELEASE_SUITE
    needs_supermajority = True

    slug: Annotated[str, Field(pattern=SLUG, max_length=40)]
    title: Annotated[Line, Field(max_length=100)]
    description: Paragraph | None = None
    contents: Contents

    @classmethod
    def create(cls, slug: str, title: str = "", description: str = "") -> Self:
        if not re.fullmatch(SLUG, slug.strip()):
            raise Refusal(
                "A version's slug holds lower-case letters, digits, dots, hyphens and underscores, "
                "and begins with a letter or digit, such as 2.0."
            )
        return cls(
            slug=slug.strip(),
            title=title.strip() or f"Suite {slug.strip()}",
            description=description.strip() or None,
            contents=Contents.of(next_version.so_far()),
        )

    def terms(self) -> dict[str, Any]:
        return {"slug": self.slug, "title": self.title, "description": self.description or ""}

    def heading(self) -> str:
        return f"Release {self.title}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Slug", self.slug)
        if self.description:
            yield Clause("Description", self.description)
        tasks = Task.objects.in_bulk(self.contents.tasks, field_name="digest")
        for number, digest in enumerate(self.contents.tasks, start=1):
            yield Clause(f"Task {number}", tasks[digest].name, f"/tasks/{digest}/")
        yield Clause("Protocol", Protocol.objects.get(digest=self.contents.protocol).name)
        yield Clause("Reference model", self.contents.reference)
        if rates := self.contents.peak_rates:
            yield Clause("Peak rates", ", ".join(f"{rate:g}" for rate in rates))

    def cautions(self) -> Iterator[str]:
        return filter(
            None, map(secrecy.leak_in, Task.objects.filter(digest__in=self.contents.tasks))
        )

    def check(self, rules: Bylaws) -> None:
        if self.slug == next_version.DRAFT_SLUG or SuiteVersion.objects.filter(slug=self.slug):
            raise Conflict(f"The slug {self.slug} is taken. Choose another.")
        draft = next_version.draft()
        if draft is None or not next_version.changes(draft):
            raise Conflict("No change has passed since the last release: there is nothing new.")
        if Contents.of(draft) != self.contents:
            raise Outdated(
                "Another motion has changed the next version since this release was drawn up. "
                "A release must name the contents as they now stand."
            )

    def enact(self, rules: Bylaws) -> SuiteVersion:
        suite = next_version.open_draft()
        suite.slug, suite.title, suite.description = self.slug, self.title, self.description or ""
        versions.release(suite)
        if suite.previous and suite.previous.closes_at is None:
            versions.close(suite.previous, timezone.now() + timedelta(days=rules.overlap_days))
        submitting.submit_references()
        return suite

    def repeats(self, earlier: Self) -> bool:
        return self.contents == earlier.contents


class CloseSuite(Motion):
    kind = Kind.CLOSE_SUITE
    needs_supermajority = True

    slug: str

    @classmethod
    def create(cls, suite: str) -> Self:
        if not SuiteVersion.objects.released().filter(slug=suite).exists():
            raise Refusal(f"There is no released suite version {suite[:60]!r}.")
        return cls(slug=suite)

    @property
    def suite(self) -> SuiteVersion:
        return SuiteVersion.objects.get(slug=self.slug)

    def terms(self) -> dict[str, Any]:
        return {"suite": self.slug}

    def heading(self) -> str:
        return f"Close {self.suite}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Closes", self.suite.title, f"/suites/{self.slug}/")
        yield Clause("Effect", "It takes no new submission. Its results stay for good.")

    def check(self, rules: Bylaws) -> None:
        if not self.suite.is_open:
            raise Conflict(f"{self.suite} is already closed.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        versions.close(self.suite, timezone.now())
        return self.suite
