"""Every page and route that writes, who may use it, and a world in which each can be tried."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from types import SimpleNamespace

from django.contrib.auth.tokens import default_token_generator
from django.test import Client
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from consortium.governance import proposals
from consortium.launches import self_runs
from consortium.members import delegates, organisations, profile
from consortium.members.models import Invitation, OutboxMail
from consortium.previews import asking
from consortium.results.review import objections
from consortium.runs.submissions import completion, holds
from tests.support import factories as make
from tests.support.launches import evidence_parts, prove, zipped
from tests.support.stand_ins.simulated_workers import SimulatedWorker
from tests.support.voting import Assembly

# `vendor` owns the submissions, the result, the preview and the account's contents.
# `proposer` owns the proposals and the objection.
VOTERS = {"proposer", "member", "chair"}
MEMBERS = VOTERS | {"associate"}
ADMITTED = MEMBERS | {"vendor", "rival"}
DELEGATES = ADMITTED | {"applicant", "suspended"}
WORKERS = {"worker", "other worker"}
EVERYONE = DELEGATES | WORKERS | {"anonymous"}

MODEL = {"model": "acme/tiny", "suite": "1.0"}
MOTION = {"kind": "close_suite", "suite": "1.0", "rationale": "It has served."}
AMENDED = {"kind": "retire_task", "task": "one", "cause": "defeated", "rationale": "Reworded."}
APPLICATION = {"name": "New Lab", "kind": "vendor", "email": "first@new.example"}
NEW = {"new_password1": "a new password for tests", "new_password2": "a new password for tests"}


@dataclass
class Act:
    """`{name}` in an address is an object of the world. `then` is a refusal that is no denial."""

    page: str | None
    route: str | None
    allowed: set
    body: dict = field(default_factory=dict)
    method: str = "POST"
    then: int | None = None


ACTS = [
    Act("apply/", "applications", EVERYONE, APPLICATION),
    Act("invitations/{secret}/", None, EVERYONE, {"name": "New", "password": make.PASSWORD}),
    Act("login/", None, EVERYONE),
    Act("login/code/", None, EVERYONE),
    Act("logout/", None, EVERYONE),
    Act("password/", None, DELEGATES, NEW | {"old_password": make.PASSWORD}),
    Act("password/reset/", None, EVERYONE, {"email": "{address}"}),
    Act("password/reset/{uid}/{reset}/", None, EVERYONE, NEW),
    Act("account/name/", "account/name", DELEGATES, {"name": "Corrected"}),
    Act("account/address/", None, DELEGATES, {"email": "c@new.example", "password": make.PASSWORD}),
    Act("account/address/{link}/", None, {"vendor"}),
    Act("account/second-factor/", None, DELEGATES),
    Act("account/resign/", "account/resignation", {"chair"}),
    Act("account/application/withdraw/", "account/application", {"applicant"}, method="DELETE"),
    Act("account/tokens/new/", None, DELEGATES, {"name": "script"}),
    Act("account/tokens/{token}/revoke/", "account/tokens/{token}", {"vendor"}, method="DELETE"),
    Act("account/invitations/new/", "account/invitations", DELEGATES, {"email": "a@new.example"}),
    Act(
        "account/invitations/{invitation}/withdraw/",
        "account/invitations/{invitation}",
        {"vendor"},
        method="DELETE",
    ),
    Act(
        "account/delegates/{colleague}/remove/",
        "account/delegates/{colleague}",
        {"vendor"},
        method="DELETE",
    ),
    Act(None, "checks", ADMITTED, MODEL),
    Act("submit/", "submissions", ADMITTED, MODEL),
    Act("submissions/{queued}/cancel/", "submissions/{queued}/cancel", {"vendor"}),
    Act("submissions/{failed}/retry/", "submissions/{failed}/retry", {"vendor"}),
    Act(
        "submissions/{queued}/amend/",
        "submissions/{queued}/amendments",
        {"vendor"},
        {"trained_on_suite": "Task one."},
    ),
    Act(
        "account/namespaces/", "account/namespaces", ADMITTED, {"repository": "new/proof"}, then=409
    ),
    Act(
        "account/namespaces/{namespace}/give-up/",
        "account/namespaces/{namespace}",
        {"vendor"},
        method="DELETE",
    ),
    Act("submissions/{held}/review/", "submissions/{held}/review", {"vendor"}),
    Act("submissions/{held}/release/", None, {"vendor"}, {"model": "acme/one"}),
    Act("submissions/{held}/release/now/", "submissions/{held}/release", {"vendor"}, {"now": True}),
    Act("submissions/{queued}/amend/now/", None, {"vendor"}),
    Act("self-runs/new/", "self-runs", ADMITTED, then=422),
    Act(
        "self-runs/{self_run}/amend/", "self-runs/{self_run}/amendments", {"vendor"}, {"name": "B"}
    ),
    Act("self-runs/{self_run}/list/", None, {"vendor"}),
    Act("self-runs/{self_run}/withdraw/", "self-runs/{self_run}/withdrawal", {"vendor"}),
    Act("suites/{slug}/carry/", None, {"vendor"}, {"result": "{published}"}),
    Act(None, "results/{published}/carry-over", {"vendor"}, {"suite": "{slug}"}),
    Act("previews/new/", "previews", ADMITTED, MODEL),
    Act("previews/{preview}/cancel/", "previews/{preview}/cancel", {"vendor"}),
    Act(
        "results/{result}/object/",
        "results/{result}/objections",
        MEMBERS,
        {"rule": "identity", "grounds": "Its card says otherwise."},
    ),
    Act(
        "results/{result}/amend/",
        "results/{result}/amendments",
        {"vendor"},
        {"trained_on_suite": "Task one."},
    ),
    Act("results/{result}/withdraw/", "results/{result}/withdrawal", {"vendor"}),
    Act(
        "objections/{objection}/answer/",
        "objections/{objection}/answer",
        {"vendor"},
        {"answer": "It did not."},
    ),
    Act("objections/{objection}/second/", "objections/{objection}/second", MEMBERS - {"proposer"}),
    Act("objections/{objection}/withdraw/", "objections/{objection}/withdrawal", {"proposer"}),
    Act(
        "suites/{slug}/link/refit/",
        "links/{slug}/revisions",
        {"chair"},
        {"reason": "Old."},
        then=409,
    ),
    Act("proposals/new/{kind}/", "proposals", MEMBERS, MOTION),
    Act("proposals/from-a-sheet/", None, MEMBERS),
    Act("proposals/{draft}/introduce/", "proposals/{draft}/introduction", {"proposer"}),
    Act("proposals/{moved}/amend/", "proposals/{moved}/amendments", {"proposer"}, AMENDED),
    Act("proposals/{moved}/comment/", "proposals/{moved}/comments", MEMBERS, {"text": "Why?"}),
    Act("proposals/{moved}/second/", "proposals/{moved}/second", VOTERS - {"proposer"}),
    Act("proposals/{moved}/pilot/", "proposals/{moved}/pilot", {"proposer", "chair"}, then=409),
    Act("proposals/{seconded}/open/", "proposals/{seconded}/vote", {"proposer", "chair"}),
    Act("proposals/{seconded}/withdraw/", "proposals/{seconded}/withdrawal", {"proposer"}),
    Act("proposals/{voting}/ballot/", "proposals/{voting}/ballots", VOTERS, {"choice": "yes"}),
    # That a worker reaches only its own attempt is held by tests/api/test_worker.py.
    Act(None, "worker/check-in", WORKERS, then=422),
    Act(None, "worker/runs/{run}/claim", WORKERS, then=422),
    Act(None, "worker/attempts/{attempt}/heartbeat", WORKERS, then=422),
    Act(None, "worker/attempts/{attempt}/checkpoint", WORKERS, then=422),
    Act(None, "worker/attempts/{attempt}/report", WORKERS, then=422),
    Act(None, "worker/attempts/{attempt}/ending", WORKERS, then=422),
]
WRITE = re.compile(
    r'(INSERT INTO|UPDATE|DELETE FROM) "(?!django_session|axes_|site_receipt|suites_deposit)'
)


def make_world(hub):
    hub.add_model("acme/tiny", make.model_files())
    commit = hub.add_model("acme/older", make.model_files()).main
    make.set_bylaws(retest_share=0, retrain_share=0)
    suite = make.make_suite("1.0", [make.make_task(name) for name in ("one", "two", "three")])
    people = {role: make.make_delegate(chair=role == "chair") for role in sorted(VOTERS)}
    people |= {role: make.make_delegate(kind="vendor") for role in ("vendor", "rival")}
    people["associate"] = make.make_delegate(kind="associate")
    people["applicant"] = make.make_delegate(admitted=False)
    people["suspended"] = make.make_delegate()
    organisations.suspend(people["suspended"].organisation)
    vendor, proposer = people["vendor"], people["proposer"]

    older = make.make_model("acme/older", revision=commit)
    published = make.publish(suite, older, 0.25, delegate=vendor)
    make.set_bylaws(review_days=14)
    result = make.finish_submission(make.make_submission(suite, delegate=vendor), skill=0.2)
    failed = make.make_submission(suite, delegate=vendor)
    failed.runs.update(state="failed", fault="infrastructure", cause="The disk was full.")
    completion.settle()
    later = timezone.now() + timedelta(days=30)
    queued = make.make_submission(suite, delegate=vendor, publish_after=later)
    self_run, _ = self_runs.upload(
        vendor, zipped(evidence_parts(suite, older)), publish_after=later
    )
    held = make.make_submission(suite, delegate=vendor)
    holds.place(held)
    machines = {role: SimulatedWorker() for role in sorted(WORKERS, reverse=True)}
    machines["worker"].take()
    assembly = Assembly([proposer, people["member"]], clock=None)
    moved, seconded = (
        assembly.propose("retire_task", task=name, cause="defeated") for name in ("one", "two")
    )
    proposals.second(people["member"], seconded)
    colleague = make.make_delegate(vendor.organisation)

    clients = {"anonymous": Client()} | {role: each.client for role, each in machines.items()}
    clients |= {role: Client(headers=make.bearer(each)) for role, each in people.items()}
    profile.ask_to_move(vendor, "moved@new.example")
    names = {
        "link": OutboxMail.objects.get(recipient="moved@new.example").body.split("/")[-2],
        "secret": delegates.send_invitation(vendor.organisation, "b@new.example").split("/")[2],
        "invitation": Invitation.objects.get().pk,
        "uid": urlsafe_base64_encode(str(colleague.pk).encode()),
        "reset": default_token_generator.make_token(colleague),
        "token": vendor.tokens.get().pk,
        "colleague": colleague.pk,
        "address": colleague.email,
        "queued": queued.pk,
        "failed": failed.pk,
        "held": held.pk,
        "self_run": self_run.pk,
        "namespace": prove(hub, vendor, "own").pk,
        "preview": asking.ask(vendor, suite, "acme/tiny")[0].pk,
        "result": result.pk,
        "published": published.pk,
        "objection": objections.object_to(proposer, result, "protocol", "A doubt.").pk,
        "slug": make.make_suite("2.0", suite.ordered_tasks(), previous=suite).slug,
        "kind": MOTION["kind"],
        "draft": assembly.propose("amend_bylaws", changes={"vote_days": 7}, draft=True).pk,
        "moved": moved.pk,
        "seconded": seconded.pk,
        "voting": assembly.put("retire_task", task="three", cause="defeated").pk,
        "run": machines["worker"].run.pk,
        "attempt": machines["worker"].lease["attempt"],
    }
    return SimpleNamespace(people=people, clients=clients, names=names)


def filled(body, names):
    return {
        key: text.format(**names) if isinstance(text, str) else text for key, text in body.items()
    }


def wrote(queries):
    return any(WRITE.match(query["sql"]) for query in queries)
