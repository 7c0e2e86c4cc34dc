"""Every page and route that writes, tried as every role. One that is not in the table fails."""

import re
import uuid
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from django.contrib.auth.tokens import default_token_generator
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils.http import urlsafe_base64_encode

from consortium.api.root import api
from consortium.governance import proposals
from consortium.members import delegates, organisations
from consortium.members.models import Invitation
from consortium.previews import asking
from consortium.results import objections
from consortium.runs import completion
from consortium.site.urls import urlpatterns
from tests.support import factories as make
from tests.support.simulated_workers import SimulatedWorker
from tests.support.voting import Assembly

pytestmark = pytest.mark.django_db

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
    Act("logout/", None, EVERYONE),
    Act("password/", None, DELEGATES, NEW | {"old_password": make.PASSWORD}),
    Act("password/reset/", None, EVERYONE, {"email": "nobody@new.example"}),
    Act("password/reset/{uid}/{reset}/", None, EVERYONE, NEW),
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
    Act(None, "worker/attempts/{attempt}/report", WORKERS, then=422),
    Act(None, "worker/attempts/{attempt}/ending", WORKERS, then=422),
]
WRITE = re.compile(r'(INSERT INTO|UPDATE|DELETE FROM) "(?!django_session|axes_)')


@pytest.fixture
def world(hub):
    hub.add_model("acme/tiny", make.model_files())
    make.set_bylaws(retest_share=0, retrain_share=0)
    suite = make.make_suite("1.0", [make.make_task(name) for name in ("one", "two", "three")])
    people = {role: make.make_delegate(chair=role == "chair") for role in sorted(VOTERS)}
    people |= {role: make.make_delegate(kind="vendor") for role in ("vendor", "rival")}
    people["associate"] = make.make_delegate(kind="associate")
    people["applicant"] = make.make_delegate(admitted=False)
    people["suspended"] = make.make_delegate()
    organisations.suspend(people["suspended"].organisation)
    vendor, proposer = people["vendor"], people["proposer"]

    result = make.finish_submission(make.make_submission(suite, delegate=vendor), skill=0.2)
    failed = make.make_submission(suite, delegate=vendor)
    failed.runs.update(state="failed", fault="infrastructure", cause="The disk was full.")
    completion.settle()
    queued = make.make_submission(suite, delegate=vendor)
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
    names = {
        "secret": delegates.send_invitation(vendor.organisation, "b@new.example").split("/")[2],
        "invitation": Invitation.objects.get().pk,
        "uid": urlsafe_base64_encode(str(colleague.pk).encode()),
        "reset": default_token_generator.make_token(colleague),
        "token": vendor.tokens.get().pk,
        "colleague": colleague.pk,
        "queued": queued.pk,
        "failed": failed.pk,
        "preview": asking.ask(vendor, suite, "acme/tiny")[0].pk,
        "result": result.pk,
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


def send(world, act, role, address):
    """The status, and whether anything was written. It is all undone afterwards."""
    client, path = world.clients[role], "/" + address.format(**world.names)
    client.cookies.clear()
    with transaction.atomic():
        if address == act.page and role in world.people:
            client.force_login(world.people[role], "django.contrib.auth.backends.ModelBackend")
        with CaptureQueriesContext(connection) as queries:
            if address == act.page:
                response = client.post(path, act.body)
            else:
                body = {"data": act.body, "content_type": "application/json"}
                response = getattr(client, act.method.lower())(path, **body)
        transaction.set_rollback(True)
    sent_to_log_in = response.get("Location", "").startswith("/login/?next=")
    wrote = any(WRITE.match(query["sql"]) for query in queries)
    return 401 if sent_to_log_in else response.status_code, wrote


def test_only_the_listed_roles_can_do_each_act(world):
    wrong = []
    for act in ACTS:
        for address in filter(None, [act.page, act.route and f"api/v1/{act.route}"]):
            for role in sorted(EVERYONE):
                status, wrote = send(world, act, role, address)
                if role in act.allowed:
                    holds = status < 400 or status == act.then
                else:
                    holds = status in (401, 403, 404, 405) and not wrote
                if not holds:
                    wrong.append(f"{role} at {address}: {status}, {'a' if wrote else 'no'} write")
    assert wrong == []


def shape(address):
    return re.sub(r"<[^>]+>|{[^}]+}", "*", address)


def test_the_table_lists_every_route_that_writes():
    paths = api.get_openapi_schema()["paths"]
    writing = {
        (method.upper(), shape(path))
        for path, methods in paths.items()
        for method in methods
        if method != "get"
    }
    assert writing == {(act.method, f"/api/v1/{shape(act.route)}") for act in ACTS if act.route}


def test_the_table_lists_every_page_that_writes(client):
    """A page counts as writing unless it declares methods, and POST is not among them."""
    client.force_login(make.make_delegate(), "django.contrib.auth.backends.ModelBackend")
    writing = set()
    for pattern in urlpatterns:
        address = str(pattern.pattern)
        path = re.sub(r"<[^>]+>", "1", re.sub(r"<uuid:\w+>", str(uuid.uuid4()), address))
        response = client.patch(f"/{path}")
        if response.status_code != 405 or "POST" in response["Allow"]:
            writing.add(shape(address))
    assert writing == {shape(act.page) for act in ACTS if act.page}
