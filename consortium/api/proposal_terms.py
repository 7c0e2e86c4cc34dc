"""What is sent to make or amend a proposal: one shape for each kind."""

import base64
import json
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, RootModel

from consortium.governance.proposals import LONGEST_TEXT
from consortium.members import resolutions
from consortium.spec.errors import Refusal

Name = Annotated[str, Field(min_length=1, max_length=400)]
Document = Annotated[
    Annotated[str, Field(min_length=1)] | dict[str, Any],
    Field(description="YAML text, or the same fields as an object."),
]


def _as_yaml(document: str | dict[str, Any]) -> str:
    return document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)


class Terms(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rationale: str = Field(min_length=1, max_length=LONGEST_TEXT)
    draft: bool = Field(False, description="Keep it private for now. An amendment ignores this.")

    def terms(self) -> dict[str, Any]:
        """What was sent and no more, so that an amendment keeps the options that it leaves out."""
        return self.model_dump(exclude={"kind", "draft"}, exclude_unset=True)


class _Entering(Terms):
    definition: Document
    files: dict[Name, Annotated[str, Field(min_length=1)]] = Field(
        default_factory=dict,
        max_length=100,
        description="Contents by file name. Leave it out to read the definition's `hub`.",
    )
    encoding: Literal["text", "base64"] = Field("text", description="That of `files`.")
    owner: str = Field("", max_length=300)

    def _content(self, name: str) -> bytes:
        if self.encoding == "text":
            return self.files[name].encode()
        try:
            return base64.b64decode("".join(self.files[name].split()), validate=True)
        except ValueError as error:
            raise Refusal(f"The content of {name} is not base64.") from error

    def terms(self) -> dict[str, Any]:
        terms = {name: value for name, value in super().terms().items() if name != "encoding"}
        files = {name: self._content(name) for name in self.files}
        return terms | {"definition": _as_yaml(self.definition), "files": files}


class _Leaving(Terms):
    task: Name = Field(description="The name of the task that is retired.")
    cause: Literal["", "defeated", "compromised"] = ""


class AddTask(_Entering):
    kind: Literal["add_task"]


class RetireTask(_Leaving):
    kind: Literal["retire_task"]


class ReplaceTask(_Entering, _Leaving):
    kind: Literal["replace_task"]


class _OnSealedTask(Terms):
    task: Name = Field(description="A sealed task's digest, or its name if no other has it.")


class NameCustodians(_OnSealedTask):
    kind: Literal["name_custodians"]
    custodians: list[Name] = Field([], description="Members' slugs, in place of any earlier ones.")


class OpenTask(_OnSealedTask):
    kind: Literal["open_task"]


class SetPeakRates(Terms):
    kind: Literal["set_peak_rates"]
    rates: list[float] = Field([], description="Learning rates. With none, there is no peak.")


class StrikeSelfRun(Terms):
    kind: Literal["strike_self_run"]
    result: Name = Field(description="A self-run result's id.")


class ChangeProtocol(Terms):
    kind: Literal["change_protocol"]
    protocol: Document

    def terms(self) -> dict[str, Any]:
        return super().terms() | {"protocol": _as_yaml(self.protocol)}


class ChangeReference(Terms):
    kind: Literal["change_reference"]
    model: Name


class ChangePilotPanel(Terms):
    kind: Literal["change_pilot_panel"]
    models: list[Name]


class ReleaseSuite(Terms):
    kind: Literal["release_suite"]
    slug: Name
    title: str = Field("", max_length=100)
    description: str = Field("", max_length=4000)


class CloseSuite(Terms):
    kind: Literal["close_suite"]
    suite: Name = Field(description="A suite version's slug.")


class _OnOrganisation(Terms):
    organisation: Name = Field(description="An organisation's slug.")


class AdmitOrSuspend(_OnOrganisation):
    kind: Literal["admit_member", "suspend_member"]


class RenameMember(_OnOrganisation):
    kind: Literal["rename_member"]
    name: Name


class ChangeRole(_OnOrganisation):
    kind: Literal["change_role"]
    role: Literal["voting", "associate", "vendor"]


class ChangeAffiliation(_OnOrganisation):
    kind: Literal["change_affiliation"]
    affiliate_of: str = Field("", max_length=400, description="A slug, or empty to stand alone.")


class AdoptResolution(Terms):
    kind: Literal["adopt_resolution"]
    topic: Literal["run-rules", "fair-use", "terms"]
    text: str = Field(min_length=1, max_length=resolutions.LONGEST_TEXT)


class AppointChair(Terms):
    kind: Literal["appoint_chair"]
    email: Name


class AmendBylaws(Terms):
    kind: Literal["amend_bylaws"]
    changes: dict[Name, bool | int | float | Name] = Field(examples=[{"vote_days": 7}])


class ProposalText(RootModel[Any]):
    root: Annotated[
        AddTask
        | RetireTask
        | ReplaceTask
        | NameCustodians
        | OpenTask
        | SetPeakRates
        | StrikeSelfRun
        | ChangeProtocol
        | ChangeReference
        | ChangePilotPanel
        | ReleaseSuite
        | CloseSuite
        | AdmitOrSuspend
        | RenameMember
        | ChangeRole
        | ChangeAffiliation
        | AdoptResolution
        | AppointChair
        | AmendBylaws,
        Field(discriminator="kind"),
    ]
