"""Every page and route that writes, tried as every role. One that is not in the table fails."""

import re
import uuid
from dataclasses import replace

import pytest
from django.db import connection, transaction
from django.test import Client
from django.test.utils import CaptureQueriesContext

from consortium.api.root import api
from consortium.members import tokens
from consortium.site.urls import urlpatterns
from tests.support import factories as make
from tests.support.acts import ACTS, DELEGATES, EVERYONE, filled, make_world, wrote

pytestmark = pytest.mark.django_db


@pytest.fixture
def world(hub):
    return make_world(hub)


def send(world, act, role, address):
    """The status, and whether anything was written. It is all undone afterwards."""
    client, path = world.clients[role], "/" + address.format(**world.names)
    client.cookies.clear()
    act = replace(act, body=filled(act.body, world.names))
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
    return 401 if sent_to_log_in else response.status_code, wrote(queries)


@pytest.mark.slow
def test_only_the_listed_roles_can_do_each_act(world):
    wrong = []
    for act in ACTS:
        for address in filter(None, [act.page, act.route and f"api/v1/{act.route}"]):
            for role in sorted(EVERYONE):
                status, changed = send(world, act, role, address)
                if role in act.allowed:
                    holds = status < 400 or status == act.then
                else:
                    holds = status in (401, 403, 404, 405) and not changed
                if not holds:
                    wrong.append(f"{role} at {address}: {status}, {'a' if changed else 'no'} write")
    assert wrong == []


@pytest.mark.slow
def test_a_token_that_only_submits_can_do_no_act_of_a_member_or_an_account(world):
    submitting = ("checks", "submissions", "previews", "applications", "self-runs")
    submitters_own = ("/amendments", "/withdrawal", "/answer", "/carry-over")
    for role, delegate in world.people.items():
        secret = tokens.issue(delegate, "pipeline", submit_only=True)
        world.clients[role] = Client(headers={"Authorization": f"Bearer {secret}"})
    wrong = []
    for act in ACTS:
        for role in sorted(act.allowed & DELEGATES) if act.route else ():
            status, changed = send(world, act, role, f"api/v1/{act.route}")
            own = act.allowed == {"vendor"} and act.route.endswith(submitters_own)
            if own or act.route.startswith(submitting):
                holds = status < 400 or status == act.then
            else:
                holds = status in (403, 404) and not changed
            if not holds:
                wrong.append(f"{role} at {act.route}: {status}")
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
