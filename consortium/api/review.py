"""Reviewing a result: objections, answers and seconds, amendment and withdrawal."""

from typing import Annotated

from django.http import HttpRequest
from ninja import Field, Path, Router, Status

from consortium.api.base import Body, DelegateToken, Moment, delegate_of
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
def object_to_result(request: HttpRequest, id: str, body: NewObjection) -> Status[ObjectionDetails]:
    """For members, other than the submitter and its affiliates."""
    delegate = delegate_of(request)
    result = visibility.result_for(delegate, id)
    objection = objections.object_to(delegate, result, body.rule, body.grounds)
    return Status(201, details.of_objection(objection, delegate))


@router.post("/results/{id}/amendments", response=Details)
def amend_result(request: HttpRequest, id: str, body: Amendment) -> Details:
    """For the submitter, before publication."""
    delegate = delegate_of(request)
    result = visibility.result_for(delegate, id)
    period.require_own_and_unpublished(delegate, result)
    terms.amend(delegate, result.submission, **body.dict())
    return details.of(result, delegate)


@router.post("/results/{id}/withdrawal", response=Details)
def withdraw_result(request: HttpRequest, id: str) -> Details:
    """For the submitter, before publication."""
    delegate = delegate_of(request)
    result = visibility.result_for(delegate, id)
    period.withdraw(delegate, result)
    return details.of(result, delegate)


@router.post("/objections/{id}/answer", response=ObjectionDetails)
def answer_objection(request: HttpRequest, id: ObjectionId, body: Answer) -> ObjectionDetails:
    """For the submitter, once."""
    delegate = delegate_of(request)
    objection = visibility.objection_for(delegate, id)
    objections.answer(delegate, objection, body.answer)
    return details.of_objection(objection, delegate)


@router.post("/objections/{id}/second", response=ObjectionDetails)
def second_objection(request: HttpRequest, id: ObjectionId) -> ObjectionDetails:
    """Sends it to a vote. For members other than the objector, the submitter and affiliates."""
    delegate = delegate_of(request)
    objection = visibility.objection_for(delegate, id)
    objections.second(delegate, objection)
    return details.of_objection(objection, delegate)


@router.post("/objections/{id}/withdrawal", response=ObjectionDetails)
def withdraw_objection(request: HttpRequest, id: ObjectionId) -> ObjectionDetails:
    """For the objector, until it is seconded."""
    delegate = delegate_of(request)
    objection = visibility.objection_for(delegate, id)
    objections.withdraw(delegate, objection)
    return details.of_objection(objection, delegate)
