"""A motion's rules are in its `create`. Its form and its shape in the API must offer the same."""

import inspect
from typing import get_args

import pytest
from django.utils import timezone

from consortium.api.proposal_terms import ProposalText
from consortium.governance import motions
from consortium.governance.models import Kind
from consortium.launches import self_runs
from consortium.members.bylaws import Bylaws
from consortium.site.proposal_forms import FORMS
from consortium.suites.models import SuiteVersion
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

MOVABLE = sorted(set(Kind.values) - {Kind.UPHOLD_OBJECTION})
SHAPES = {
    kind: shape
    for shape in get_args(ProposalText.model_fields["root"].annotation)
    for kind in get_args(shape.model_fields["kind"].annotation)
}
# What is no term: how a proposal is sent, and what the server adds.
NOT_TERMS = {"kind", "rationale", "draft", "encoding", "watch", "salt", "freezing"}


def test_every_kind_has_a_motion_a_form_and_a_shape():
    assert sorted(motions.BY_KIND) == sorted(Kind.values)
    assert sorted(FORMS) == sorted(SHAPES) == MOVABLE


@pytest.fixture
def examples(assembly, suite, hub):
    hub.add_model("acme/tiny", model_files())
    assembly.decide("retire_task", task="second", cause="defeated")
    vendor, first = make_organisation(kind="vendor").slug, assembly.proposer.organisation.slug
    leaving = {"task": "first", "cause": "defeated"}
    protocol = FORMS["change_protocol"]().fields["protocol"].initial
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


def test_each_motions_form_and_shape_hold_its_terms_and_draw_up_the_same_motion(assembly, examples):
    assert sorted(examples) == MOVABLE
    assembly.decide("add_task", **task_terms("spare", rows=50))
    visitor = Visitor(assembly.proposer)
    for kind, terms in examples.items():
        taken = inspect.signature(motions.BY_KIND[kind].create).parameters
        needed = {name: each.default is each.empty for name, each in taken.items()}
        sent = {name: field.is_required() for name, field in SHAPES[kind].model_fields.items()}
        assert without_extras(sent) == without_extras(needed), kind

        proposal = assembly.propose(kind, **terms, draft=True)
        motion = motions.of(proposal)
        shape = SHAPES[kind].model_validate({"kind": kind, "rationale": "Why.", **motion.terms()})
        assert motion.amended(**without_extras(shape.terms())) == motion, kind

        # Its form, opened on the motion and sent back with other reasons, says the same.
        page = f"{proposal.get_absolute_url()}amend/"
        offered = set(visitor.client.get(page).context["form"].fields)
        wanted = Bylaws.model_fields if kind == "amend_bylaws" else without_extras(needed)
        assert offered >= set(wanted), kind
        visitor.form(page, "Amend").accepted(rationale="Other reasons.")
        proposal.refresh_from_db()
        assert (motions.of(proposal), proposal.rationale) == (motion, "Other reasons."), kind


def without_extras(terms):
    return {name: value for name, value in terms.items() if name not in NOT_TERMS}
