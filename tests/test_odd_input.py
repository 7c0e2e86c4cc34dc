"""Odd dates, text and content types, sent to every page and route that writes.

None gives a 500, and whatever is accepted can be read, backed up and restored. The second pass runs
this on PostgreSQL, which is the stricter. CONSORTIUM_ODD_REQUESTS sets how many are sent.
"""

import json
import os
import re
from copy import deepcopy
from functools import reduce
from operator import getitem
from urllib.parse import urlencode

import pytest
from django.apps import apps
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from consortium.api.root import api
from consortium.core import triggers
from consortium.operations import tables
from tests.support.acts import ACTS, Act
from tests.support.voting import task_csv, task_terms
from tests.test_roles import shape
from tests.test_roles import world as world

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

TEXTS = ["a\0b", "\0", "a\ud800b", "\udfff", "\uffff\u2028\x1b", "😀" * 150, "a\nb", " ", "²"]
DATES = [
    "0001-01-01T00:00:00+01:00",
    "0001-01-01T00:00:00Z",
    "9999-12-31T23:59:59-01:00",
    "1900-01-01T00:00:00+23:59",
    "0001-01-01",
    "9999-12-31 23:59",
    "2027-02-30",
]
OTHERS = [None, True, -1, 2**63, 10**30, 1e308, float("nan"), float("inf"), [], {}, ["\0"]]
OTHERS += [{"\0": 1}, {"\ud800": "\ud800"}]
FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=cut"
CONTENT_TYPES = [FORM, MULTIPART, "application/json", "text/plain", "multipart/form-data", ""]
CHARSETS = ["utf-8", "utf-16", "utf-7", "latin-1", "unicode_escape", "hex", "none"]

TASK = {"definition": task_terms()["definition"], "files": {"a.csv": task_csv().decode()}}
MOTIONS = {
    "add_task": TASK | {"owner": "Us"},
    "change_reference": {"model": "acme/tiny"},
    "change_pilot_panel": {"models": ["acme/tiny"]},
    "change_protocol": {"protocol": {"name": "other"}},
    "release_suite": {"slug": "3.0", "title": "Third", "description": "More."},
    "suspend_member": {"organisation": "nobody"},
    "rename_member": {"organisation": "nobody", "name": "Somebody"},
    "adopt_resolution": {"topic": "terms", "text": "Be fair."},
    "appoint_chair": {"email": "nobody@new.example"},
    "amend_bylaws": {"changes": {"vote_days": 8}},
}
DEVICE = {"name": "cpu", "description": "A processor", "memory_bytes": 2**33}
MACHINE = {"machine": "a" * 32, "process": "b" * 32}
FROM_WORKERS = {
    "check-in": MACHINE | {"devices": [DEVICE]},
    "claim": MACHINE | {"device": "cpu"},
    "heartbeat": {"progress": {"phase": "training", "fraction": 0.5}, "log": "So far."},
    "ending": {"reason": "infrastructure", "cause": "It broke.", "log": "So far."},
}
READ_AFTERWARDS = ["/queue/", "/audit/", "/api/v1/queue", "/api/v1/proposals", "/account/"]
WRITTEN = re.compile(r'(?:INSERT INTO|UPDATE) "(\w+)"')


def offered(route):
    """The names of the fields that a route takes, optional ones too."""
    schema = api.get_openapi_schema()
    methods = next(m for path, m in schema["paths"].items() if shape(path) == shape(route))
    named = re.search(r'/schemas/(\w+)"', json.dumps(methods.get("post", {}).get("requestBody")))
    return schema["components"]["schemas"][named[1]].get("properties", {}) if named else {}


def places(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    return [place for key in keys for place in [(*path, key), *places(value[key], (*path, key))]]


def targets(world):
    """Each sound request, with each place in it where something odd could stand."""
    motions = [
        Act(
            f"proposals/new/{kind}/",
            "proposals",
            {"proposer"},
            {"kind": kind, "rationale": "Why not."} | terms,
        )
        for kind, terms in MOTIONS.items()
    ]
    for act in [*ACTS, *motions]:
        role = "worker" if "worker" in act.allowed else min(act.allowed)
        client = world.clients[role]
        if role in world.people:
            client.force_login(world.people[role], "django.contrib.auth.backends.ModelBackend")
        body = act.body or FROM_WORKERS.get((act.route or "").rpartition("/")[2], {})
        if act.page:
            path = "/" + act.page.format(**world.names)
            form = (
                (client.get(path, follow=True).context or {}).get("form")
                if body or "login" in path
                else None
            )
            fields = {*body, *getattr(form, "fields", ()), "revision"}
            yield from ((role, "POST", path, body, (field,)) for field in sorted(fields))
        if act.route:
            path = "/api/v1/" + act.route.format(**world.names)
            fields = {*places(body), *((field,) for field in offered(f"/api/v1/{act.route}"))}
            for place in sorted(fields or [("text",)], key=str):
                yield role, act.method, path, body, place


def spelt(body, content_type, as_json, escaped):
    def raw(text):
        return str(text).encode(errors="surrogatepass")

    if as_json:
        return raw(json.dumps(body, ensure_ascii=escaped))
    if not content_type.startswith(MULTIPART):
        return raw(urlencode({name: raw(value) for name, value in body.items()}))
    parts = [(f'name="{name}"', value) for name, value in body.items() if name != "files"]
    files = body.get("files", {})
    named = files.items() if isinstance(files, dict) else [(files, "")]
    parts += [(f'name="files"; filename="{name}"', content) for name, content in named]
    head = "--cut\r\nContent-Disposition: form-data; "
    return raw("".join(f"{head}{about}\r\n\r\n{value}\r\n" for about, value in parts) + "--cut--")


def restores_the_same(table):
    dumped = list(tables.dump(table))
    with connection.cursor() as cursor:
        cursor.execute(f'DELETE FROM "{table._meta.db_table}"')
    tables.load(table, dumped)
    return list(tables.dump(table)) == dumped


def try_once(world, target, odd, content_type, escaped):
    role, method, path, body, place = target
    body, client = deepcopy(body), world.clients[role]
    reduce(getitem, place[:-1], body)[place[-1]] = odd
    is_route = path.startswith("/api/")
    usual = "application/json" if is_route else MULTIPART if "files" in body else FORM
    content_type = (content_type[0] if content_type[0] is not None else usual) + content_type[1]
    content = spelt(body, content_type, is_route, escaped)
    client.cookies.clear()
    with transaction.atomic():
        if role in world.people:
            client.force_login(world.people[role], "django.contrib.auth.backends.ModelBackend")
        with CaptureQueriesContext(connection) as queries:
            response = client.generic(method, path, content, CONTENT_TYPE=content_type)
        assert response.status_code < 500
        written = {found[1] for query in queries if (found := WRITTEN.match(query["sql"]))}
        if changed := [table for table in tables.tables(apps) if table._meta.db_table in written]:
            for address in [response.get("Location", "/"), *READ_AFTERWARDS]:
                assert client.get(address).status_code < 500
            assert all(map(restores_the_same, changed))
        transaction.set_rollback(True)


def test_nothing_odd_gives_a_500_and_what_is_accepted_can_be_read_and_restored(world):
    triggers.drop_triggers()  # So that rows can be loaded again. The test's rollback undoes it.
    every = list(targets(world))
    dated = [target for target in every if target[-1] == ("publish_after",)]
    assert len(dated) >= 4
    for target in dated:
        for date in DATES:
            try_once(world, target, date, (None, ""), True)

    @settings(
        max_examples=int(os.environ.get("CONSORTIUM_ODD_REQUESTS", 400)), phases=[Phase.generate]
    )
    @given(
        st.sampled_from(every),
        st.sampled_from(TEXTS) | st.sampled_from(TEXTS + DATES + OTHERS),
        st.tuples(
            st.none() | st.sampled_from(CONTENT_TYPES),
            st.just("") | st.sampled_from([f"; charset={name}" for name in CHARSETS]),
        ),
        st.booleans(),
    )
    def holds(target, odd, content_type, escaped):
        try_once(world, target, odd, content_type, escaped)

    holds()
