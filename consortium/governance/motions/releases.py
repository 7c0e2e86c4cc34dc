"""Motions to release the next suite version, and to close an earlier one."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated, Self

from django.utils import timezone
from pydantic import Field

from consortium.governance import next_version, secrecy
from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.motions.terms import Choices, Input, MotionTerms, Name, Text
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

    kind = "release_suite"
    label = "Release a suite version"
    purpose = "The changes that have passed are frozen as a new version, open for submissions."
    needs_supermajority = True

    slug: Annotated[str, Field(pattern=SLUG, max_length=40)]
    title: Annotated[Line, Field(max_length=100)]
    description: Paragraph | None = None
    contents: Contents

    class Terms(MotionTerms):
        slug: Annotated[
            Text, Field(max_length=40), Input(help="Its name in addresses, such as 2.0.")
        ]
        title: str = Field("", max_length=100)
        description: Annotated[str, Field(max_length=4000), Input(rows=3)] = ""

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if not re.fullmatch(SLUG, slug := terms.slug.strip()):
            raise Refusal(
                "A version's slug holds lower-case letters, digits, dots, hyphens and underscores, "
                "and begins with a letter or digit, such as 2.0."
            )
        return cls(
            slug=slug,
            title=terms.title.strip() or f"Suite {slug}",
            description=terms.description.strip() or None,
            contents=Contents.of(next_version.so_far()),
        )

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


def _open_versions() -> Choices:
    return SuiteVersion.objects.open().values_list("slug", "title")


class CloseSuite(Motion):
    kind = "close_suite"
    label = "Close a suite version"
    purpose = "A version stops taking submissions now. Its results stay."
    needs_supermajority = True
    stored_as = {"suite": "slug"}

    slug: str

    class Terms(MotionTerms):
        suite: Annotated[Name, Input("Suite version", choices=_open_versions)] = Field(
            description="A suite version's slug."
        )

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if not SuiteVersion.objects.released().filter(slug=terms.suite).exists():
            raise Refusal(f"There is no released suite version {terms.suite[:60]!r}.")
        return cls(slug=terms.suite)

    @property
    def suite(self) -> SuiteVersion:
        return SuiteVersion.objects.get(slug=self.slug)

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
