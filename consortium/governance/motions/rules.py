"""Motions on the consortium's rules: the bylaws, which the site enforces, and its resolutions."""

import difflib
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import Field

from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.motions.terms import Input, MotionTerms, Name, Text
from consortium.members import bylaws, resolutions
from consortium.members.bylaws import Bylaws
from consortium.members.models import Organisation, Resolution
from consortium.spec.errors import Conflict, Refusal

Topic = Resolution.Topic


class AmendBylaws(Motion):
    """Only the rules that it changes are named, so amendments to different rules can both pass."""

    kind = "amend_bylaws"
    label = "Amend the bylaws"
    purpose = "Change any of the rules. Votes that are open keep the old ones."
    needs_supermajority = True
    stored_as = {"changes": "after"}

    before: dict[str, bool | int | float | str | None]
    after: dict[str, bool | int | float | str | None]

    class Terms(MotionTerms):
        changes: dict[Name, bool | int | float | Name | None] = Field(examples=[{"vote_days": 7}])

    @classmethod
    def create(cls, terms: Terms) -> Self:
        present, amended = bylaws.current().values(), bylaws.amended(terms.changes).values()
        after = {
            name: value
            for name, value in amended.items()
            if bylaws.shown(name, value) != bylaws.shown(name, present[name])
        }
        if not after:
            raise Refusal("This changes none of the bylaws.")
        bylaws.require_workable(after)
        return cls(before={name: present[name] for name in after}, after=after)

    def heading(self) -> str:
        return f"Amend the bylaws: {', '.join(sorted(self.after))}"

    def clauses(self) -> Iterator[Clause]:
        for name in sorted(self.after):
            change = " → ".join(bylaws.shown(name, v[name]) for v in (self.before, self.after))
            yield Clause(name, f"{change}. {Bylaws.model_fields[name].description}")

    def cautions(self) -> Iterator[str]:
        return bylaws.cautions(self.after)

    def check(self, rules: Bylaws) -> None:
        present = bylaws.current().values()
        for name, value in self.before.items():
            if present[name] != value:
                now = bylaws.shown(name, present[name])
                raise Outdated(f"Another motion has since changed {name}, to {now}.")

    def enact(self, rules: Bylaws) -> None:
        bylaws.adopt(self.after)


def _paragraphs(text: str) -> list[str]:
    return re.split(r"\n\s*\n", text)


def _text_in_force(topic: str) -> str | None:
    present = resolutions.current(topic)
    return present.text if present else None


class AdoptResolution(Motion):
    """The whole text of one topic, in place of the version that its voters saw."""

    kind = "adopt_resolution"
    label = "Adopt a resolution"
    purpose = "The run rules, the fair use of results or the terms get a new text."
    needs_supermajority = True

    topic: Topic
    text: str
    replaces: int | None = None

    class Terms(MotionTerms):
        topic: Annotated[
            Literal["run-rules", "fair-use", "terms"],
            Input(
                help="To start from a text that is in force, open it under "
                '<a href="/resolutions/">Resolutions</a>.',
                choices=lambda: Topic.choices,
            ),
        ]
        text: Annotated[
            Text,
            Field(max_length=resolutions.LONGEST_TEXT),
            Input(
                help="The whole text, in plain paragraphs. It replaces the one in force.",
                rows=16,
                initial=_text_in_force,
                depends_on="topic",
            ),
        ]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if not (text := terms.text.replace("\r\n", "\n").strip()):
            raise Refusal(f"A resolution holds from 1 to {resolutions.LONGEST_TEXT:,} characters.")
        present = resolutions.current(topic := Topic(terms.topic))
        return cls(topic=topic, text=text, replaces=present.number if present else None)

    def heading(self) -> str:
        return f"Adopt a resolution: {self.topic.label.lower()}"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Text", self.text)
        if self.replaces is None or not (old := resolutions.version(self.topic, self.replaces)):
            return
        yield Clause("Replaces", f"{old}, version {old.number}", old.get_absolute_url())
        before, after = _paragraphs(old.text), _paragraphs(self.text)
        matcher = difflib.SequenceMatcher(None, before, after)
        changes = [change for change in matcher.get_opcodes() if change[0] != "equal"]
        if len(matcher.get_matching_blocks()) > 1:  # Otherwise all is new, and stands above.
            for _, start, end, new_start, new_end in changes:
                yield from (Clause("Strikes out", each) for each in before[start:end])
                yield from (Clause("Puts in", each) for each in after[new_start:new_end])

    def also_notified(self) -> set[Organisation]:
        """These texts bind vendors too."""
        return set(Organisation.objects.filter(status=Organisation.Status.ACTIVE))

    def check(self, rules: Bylaws) -> None:
        present = resolutions.current(self.topic)
        if present and present.text == self.text:
            raise Conflict("This text is already in force.")
        if present and present.number != self.replaces:
            raise Outdated(f"Another motion has since adopted version {present.number} of it.")

    def enact(self, rules: Bylaws) -> None:
        resolutions.adopt(self.topic.value, self.text)

    def repeats(self, earlier: Self) -> bool:
        return (self.topic, self.text.split()) == (earlier.topic, earlier.text.split())
