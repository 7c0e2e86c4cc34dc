"""Reviewing a result: objections, answers and seconds, amendment and withdrawal."""

from typing import Annotated

from ninja import Field, Path, Router, Status

from consortium.api.base import Body, DelegateRequest, DelegateToken, Moment
from consortium.results import visibility
from consortium.results.exports import details
from consortium.results.exports.details import Details, ObjectionDetails
from consortium.results.models import Objection
from consortium.results.review import objections, period, statements
from consortium.runs.submissions import terms

router = Router(tags=["review"], auth=DelegateToken())

ObjectionId = Annotated[int, Path(ge=1, lt=2**63)]


class NewObjection(Body):
    rule: Objection.Rule = Field(
        description=" ".join(f"`{rule.value}`: {rule.label}" for rule in Objection.Rule)
    )
    grounds: str = Field(max_length=statements.LONGEST)


class Answer(Body):
    answer: str = Field(max_length=statements.LONGEST)


class Amendment(Body):
    trained_on_suite: str = Field(
        "", max_length=terms.LONGEST_DECLARATION, description="Is added to the declaration."
    )
    publish_after: Moment | None = None
    now: bool = Field(False, description="Drop the date, and publish as soon as the review allows.")


@router.post("/results/{id}/objections", response={201: ObjectionDetails})
def object_to_result(
    request: DelegateRequest, id: str, body: NewObjection
) -> Status[ObjectionDetails]:
    """For members, other than the submitter and its affiliates."""
    result = visibility.result_for(request.auth, id)
    objection = objections.object_to(request.auth, result, body.rule, body.grounds)
    return Status(201, details.of_objection(objection, request.auth))


@router.post("/results/{id}/amendments", response=Details)
def amend_result(request: DelegateRequest, id: str, body: Amendment) -> Details:
    """For the submitter, before publication."""
    result = visibility.result_for(request.auth, id)
    period.require_own_and_unpublished(request.auth, result)
    terms.amend(request.auth, result.submission, **body.dict())
    return details.of(result, request.auth)


@router.post("/results/{id}/withdrawal", response=Details)
def withdraw_result(request: DelegateRequest, id: str) -> Details:
    """For the submitter, before publication."""
    result = visibility.result_for(request.auth, id)
    period.withdraw(request.auth, result)
    return details.of(result, request.auth)


@router.post("/objections/{id}/answer", response=ObjectionDetails)
def answer_objection(request: DelegateRequest, id: ObjectionId, body: Answer) -> ObjectionDetails:
    """For the submitter, once."""
    objection = visibility.objection_for(request.auth, id)
    objections.answer(request.auth, objection, body.answer)
    return details.of_objection(objection, request.auth)


@router.post("/objections/{id}/second", response=ObjectionDetails)
def second_objection(request: DelegateRequest, id: ObjectionId) -> ObjectionDetails:
    """Sends it to a vote. For members other than the objector, the submitter and affiliates."""
    objection = visibility.objection_for(request.auth, id)
    objections.second(request.auth, objection)
    return details.of_objection(objection, request.auth)


@router.post("/objections/{id}/withdrawal", response=ObjectionDetails)
def withdraw_objection(request: DelegateRequest, id: ObjectionId) -> ObjectionDetails:
    """For the objector, until it is seconded."""
    objection = visibility.objection_for(request.auth, id)
    objections.withdraw(request.auth, objection)
    return details.of_objection(objection, request.auth)
