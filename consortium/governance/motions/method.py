"""Motions on how tasks are run: the protocol and its peak rates, the reference, the pilot panel."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import Field

from consortium.governance import next_version, pilots
from consortium.governance.motions.base import Clause, Motion, Outdated
from consortium.governance.motions.terms import Document, Input, MotionTerms, Name
from consortium.governance.next_version import Contents
from consortium.members.bylaws import Bylaws
from consortium.runs.hub import intake
from consortium.runs.hub.model_names import parse_name
from consortium.runs.models import HubModel
from consortium.spec import peak
from consortium.spec.errors import Conflict, Refusal
from consortium.spec.protocol import Protocol
from consortium.suites import store
from consortium.suites.models import SuiteVersion
from consortium.taskdata.documents import read_document, write_document

LARGEST_PANEL = 30
# A shorter example could not hold a question and its answer.
FEWEST_EXAMPLE_TOKENS = 16
# A setting that grows or shrinks this many times may be a slip of the finger.
LARGE_CHANGE = 4


def _settings(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _pinned_name(model: HubModel) -> str:
    return f"{model.hub_id}@{model.revision}"


def _pin(name: str) -> str:
    return _pinned_name(intake.pin(parse_name(name)))


def _model(pinned_name: str) -> HubModel:
    hub_id, _, revision = pinned_name.partition("@")
    return HubModel.objects.get(hub_id=hub_id, revision=revision)


def _present_protocol() -> str:
    return write_document(next_version.so_far().protocol.spec)


def _present_panel() -> tuple[str, ...]:
    return tuple(sorted(map(_pinned_name, pilots.panel())))


class ChangeProtocol(Motion):
    """Tasks keep their frozen items, so new caps and shares bind only the tasks frozen later."""

    kind = "change_protocol"
    label = "Change the protocol"
    purpose = "The next version trains and tests under new settings. Give them a new name."
    needs_supermajority = True

    before: Protocol
    after: Protocol

    class Terms(MotionTerms):
        protocol: Annotated[Document, Input(rows=30, is_code=True, initial=_present_protocol)]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        after = read_document(terms.protocol, "The protocol", Protocol)
        if len(set(after.seeds)) < len(after.seeds):
            raise Refusal("The protocol lists a seed twice.")
        if after.max_example_tokens < FEWEST_EXAMPLE_TOKENS:
            raise Refusal(
                f"With max_example_tokens at {after.max_example_tokens}, training would see "
                f"almost nothing of an example. Give at least {FEWEST_EXAMPLE_TOKENS}."
            )
        return cls(before=next_version.so_far().protocol.spec, after=after)

    def terms(self) -> dict[str, Any]:
        return {"protocol": write_document(self.after)}

    def heading(self) -> str:
        return f"Change the protocol to {self.after.name}"

    def differences(self) -> dict[str, tuple[Any, Any]]:
        before, after = (dict(_settings(each.to_json())) for each in (self.before, self.after))
        pairs = {name: (before.get(name), after.get(name)) for name in before | after}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1] and name != "name"}

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Replaces", self.before.name)
        differences = self.differences()
        for name, pair in differences.items():
            yield Clause(name, " → ".join("none" if each is None else str(each) for each in pair))
        if any(name.startswith(("caps.", "validation_share")) for name in differences):
            yield Clause("Present tasks", "They keep their items. New caps bind only later tasks.")
        yield Clause("Cost", "No run carries over: every model is trained again on every task.")

    def cautions(self) -> Iterator[str]:
        for name, (before, after) in self.differences().items():
            if all(isinstance(each, int | float) and each > 0 for each in (before, after)):
                times = max(before / after, after / before)
                if times >= LARGE_CHANGE:
                    way = "larger" if after > before else "smaller"
                    yield f"{name} becomes {times:,.0f} times {way}."

    def check(self, rules: Bylaws) -> None:
        suite = next_version.so_far()
        if suite.protocol.spec != self.before:
            raise Outdated(f"Another motion has since changed the protocol, to {suite.protocol}.")
        if not self.differences():
            raise Refusal(f"This changes no setting of the protocol {self.before.name}.")
        namesakes = SuiteVersion.objects.filter(protocol__name=self.after.name)
        if namesakes.exclude(protocol__digest=self.after.digest()).exists():
            raise Conflict(f"A different protocol is called {self.after.name}. Choose a new name.")
        for task in suite.ordered_tasks():
            if (schedule := task.spec.definition.schedule) not in self.after.schedules:
                raise Conflict(f"The protocol must keep the schedule {schedule}: {task} uses it.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        draft = next_version.open_draft()
        draft.protocol = store.store_protocol(self.after)
        draft.save()
        return draft

    def repeats(self, earlier: Self) -> bool:
        return self.differences() == earlier.differences()


class SetPeakRates(Motion):
    kind = "set_peak_rates"
    label = "Set the peak rates"
    purpose = "On the next version, vendors can also ask for a result at the best of these rates."
    needs_supermajority = True

    rates: peak.Rates | None = None

    class Terms(MotionTerms):
        rates: Annotated[
            list[float],
            Input(
                help="Learning rates, such as 2e-5 2e-4. Blank offers no peak.",
                initial=lambda: next_version.so_far().peak_rates,
            ),
        ] = Field([], description="Learning rates. With none, there is no peak.")

    @classmethod
    def create(cls, terms: Terms) -> Self:
        rates = tuple(terms.rates)
        if len(rates) > peak.MOST_RATES or not all(0 < rate <= 1 for rate in rates):
            raise Refusal(f"Give up to {peak.MOST_RATES} learning rates, above 0 and at most 1.")
        return cls(rates=rates or None)

    def terms(self) -> dict[str, Any]:
        return {"rates": list(self.rates or ())}

    def heading(self) -> str:
        return "Set the peak rates" if self.rates else "Offer no peak results"

    def clauses(self) -> Iterator[Clause]:
        yield Clause("Peak rates", ", ".join(f"{rate:g}" for rate in self.rates or ()) or "None")
        if self.rates:
            yield Clause("Cost", "Each but the base rate costs a vendor one more submission.")

    def check(self, rules: Bylaws) -> None:
        suite = next_version.so_far()
        if list(self.rates or ()) == suite.peak_rates:
            raise Conflict("This does not change the next version's peak rates.")
        if self.rates and not peak.other_rates(suite.protocol.spec, self.rates):
            raise Conflict("That is the protocol's own rate, which is always tried. Add another.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        draft = next_version.open_draft()
        draft.peak_rates = list(self.rates or ())
        draft.save()
        return draft


class ChangeReference(Motion):
    kind = "change_reference"
    label = "Change the reference model"
    purpose = "The next version's ratios are taken against another model."
    needs_supermajority = True
    stored_as = {"model": "after"}

    before: str
    after: str

    class Terms(MotionTerms):
        model: Annotated[Name, Input(help="Its id on the Hub, or id@revision.")]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        return cls(before=Contents.of(next_version.so_far()).reference, after=_pin(terms.model))

    def heading(self) -> str:
        return f"Make {_model(self.after)} the reference model"

    def pilot_plan(self) -> pilots.PilotPlan:
        return pilots.PilotPlan(reference=_model(self.after))

    def clauses(self) -> Iterator[Clause]:
        yield Clause("New reference", self.after)
        yield Clause("Replaces", self.before)

    def check(self, rules: Bylaws) -> None:
        present = Contents.of(next_version.so_far()).reference
        if present == self.after:
            raise Conflict(f"{self.after} is already the reference model.")
        if present != self.before:
            raise Outdated(f"Another motion has since made {present} the reference model.")

    def enact(self, rules: Bylaws) -> SuiteVersion:
        draft, model = next_version.open_draft(), _model(self.after)
        draft.reference_id, draft.reference_revision = model.hub_id, model.revision
        draft.save()
        return draft


class ChangePilotPanel(Motion):
    kind = "change_pilot_panel"
    label = "Change the pilot panel"
    purpose = "Other models try the tasks that are proposed."
    stored_as = {"models": "after"}

    before: tuple[str, ...]
    after: tuple[str, ...]

    class Terms(MotionTerms):
        models: Annotated[
            list[Name],
            Input(
                help="One a line: its id on the Hub, or id@revision.",
                rows=8,
                is_code=True,
                initial=_present_panel,
            ),
        ]

    @classmethod
    def create(cls, terms: Terms) -> Self:
        if not 1 <= len(terms.models) <= LARGEST_PANEL:
            raise Refusal(f"A pilot panel holds from 1 to {LARGEST_PANEL} models.")
        return cls(before=_present_panel(), after=tuple(sorted(set(map(_pin, terms.models)))))

    def heading(self) -> str:
        return "Change the pilot panel"

    def clauses(self) -> Iterator[Clause]:
        for name in self.after:
            yield Clause("Stays" if name in self.before else "Joins", name)
        yield from (Clause("Leaves", name) for name in self.before if name not in self.after)

    def check(self, rules: Bylaws) -> None:
        if _present_panel() == self.after:
            raise Conflict("These models are already the pilot panel.")
        if _present_panel() != self.before:
            raise Outdated("Another motion has since changed the pilot panel.")

    def enact(self, rules: Bylaws) -> None:
        pilots.set_panel(map(_model, self.after))
