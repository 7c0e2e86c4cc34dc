"""A motion's terms are one model, from which its form and its schema in the API are made."""

from typing import Annotated

import pytest
from django.utils import timezone
from pydantic import Field

from consortium.api.proposal_terms import ProposalText
from consortium.governance import motions, proposals
from consortium.governance.models import Proposal
from consortium.governance.motions.terms import Input, MotionTerms
from consortium.launches import self_runs
from consortium.members.bylaws import Bylaws
from consortium.site.proposal_forms import ProposalForm
from consortium.suites.models import SuiteVersion, Upload
from consortium.taskdata.documents import write_document
from tests.support.factories import (
    make_delegate,
    make_model,
    make_organisation,
    make_suite,
    make_task,
    model_files,
)
from tests.support.launches import evidence_parts, zipped
from tests.support.pages import Visitor
from tests.support.voting import task_terms


def test_every_kind_is_one_motions_own_and_fits_its_columns():
    assert len(motions.BY_KIND) == len(motions.MOVABLE) + 1
    for table in (Proposal, Upload):
        assert max(map(len, motions.BY_KIND)) <= table._meta.get_field("kind").max_length


@pytest.fixture
def examples(assembly, suite, hub):
    hub.add_model("acme/tiny", model_files())
    assembly.decide("retire_task", task="second", cause="defeated")
    vendor, first = make_organisation(kind="vendor").slug, assembly.proposer.organisation.slug
    leaving = {"task": "first", "cause": "defeated"}
    protocol = write_document(suite.protocol.spec)
    sealed = make_task("secret", sealed=True)
    closed = make_suite("0.9", [sealed])
    SuiteVersion.objects.filter(pk=closed.pk).update(closes_at=timezone.now())
    evidence = zipped(evidence_parts(suite, make_model()))
    self_run, _ = self_runs.upload(make_delegate(kind="vendor"), evidence, now=True)
    self_runs.list_due()
    return {
        "name_custodians": {"task": "secret", "custodians": [first]},
        "open_task": {"task": "secret"},
        "set_peak_rates": {"rates": [1e-5, 2e-4]},
        "strike_self_run": {"result": self_run.pk},
        "add_task": task_terms(),
        "retire_task": leaving,
        "replace_task": leaving | task_terms(),
        "change_protocol": {"protocol": protocol.replace("founding", "b").replace("1024", "2048")},
        "change_reference": {"model": "acme/tiny"},
        "change_pilot_panel": {"models": ["acme/tiny"]},
        "release_suite": {"slug": "2.0"},
        "close_suite": {"suite": "1.0"},
        "admit_member": {"organisation": make_organisation(admitted=False).slug},
        "suspend_member": {"organisation": vendor},
        "rename_member": {"organisation": vendor, "name": "Renamed"},
        "change_role": {"organisation": vendor, "role": "associate"},
        "change_affiliation": {"organisation": vendor, "affiliate_of": first},
        "appoint_chair": {"email": assembly.proposer.email},
        "amend_bylaws": {"changes": {"vote_days": 0.5, "voters_need_second_factor": True}},
        "adopt_resolution": {"topic": "terms", "text": "Be fair."},
    }


@pytest.mark.slow
def test_each_motions_terms_give_the_same_motion_through_the_api_and_its_form(assembly, examples):
    assert set(examples) == {motion.kind for motion in motions.MOVABLE}
    assembly.decide("add_task", **task_terms("spare", rows=50))
    visitor = Visitor(assembly.proposer)
    for kind, terms in examples.items():
        proposal = assembly.propose(kind, **terms, draft=True)
        motion = motions.of(proposal)

        body = ProposalText.model_validate({"kind": kind, "rationale": "Why.", **motion.terms()})
        proposals.amend(assembly.proposer, proposal, **body.root.terms())
        assert (motions.of(proposal), proposal.rationale) == (motion, "Why."), kind

        page = f"{proposal.get_absolute_url()}amend/"
        offered = set(visitor.client.get(page).context["form"].fields)
        wanted = Bylaws if kind == "amend_bylaws" else motion.Terms
        assert offered == {*wanted.model_fields, "rationale"}, kind
        visitor.form(page, "Amend").accepted(rationale="Other reasons.")
        proposal.refresh_from_db()
        assert (motions.of(proposal), proposal.rationale) == (motion, "Other reasons."), kind


class Dues(MotionTerms):
    amount: Annotated[float, Field(gt=0), Input("Euros a year")]
    months: int = 12
    for_vendors: bool = False


@pytest.mark.parametrize(
    ("amount", "error"), [("", "is required"), ("much", "valid number"), ("0", "greater than 0")]
)
def test_what_the_model_refuses_is_one_error_on_its_field(amount, error):
    form = ProposalForm({"amount": amount, "rationale": "Why."}, model=Dues)
    assert list(form.errors) == ["amount"]
    [shown] = form.errors["amount"]
    assert error in shown


def test_a_form_reads_numbers_and_switches_and_a_blank_term_takes_its_default():
    form = ProposalForm({"amount": "2.5", "for_vendors": "on", "rationale": "Why."}, model=Dues)
    assert form.is_valid()
    given = {name: form.terms()[name] for name in Dues.model_fields}
    assert Dues(**given) == Dues(amount=2.5, months=12, for_vendors=True)
