"""A double click, and a form that was opened before its act was done, on every page that writes."""

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from tests.support.acts import ACTS, filled, make_world, wrote
from tests.support.pages import Form, Visitor, text_of

pytestmark = [pytest.mark.django_db, pytest.mark.slow]

# Sent from a second tab, these do their act again, as their senders mean.
REPEATABLE = (
    "tokens/new/",
    "comment/",
    "ballot/",
    "reset/",
    "address/",
    "invitations/new/",
    "apply/",
)
# Their bodies in the table are refused, which must be as harmless twice as once.
REFUSED = (
    "login/",
    "login/code/",
    "second-factor/",
    "refit/",
    "pilot/",
    "from-a-sheet/",
    "namespaces/",
    "self-runs/new/",
)


def opened(visitor, path):
    """The page's own form. A button has no page, and is sent with only the token of another."""
    page = visitor.client.get(path, follow=path.startswith("/password/"))
    if page.status_code == 200 and 'method="post"' in page.text.partition("<main")[2]:
        return visitor.form_in(page)
    token = visitor.form("/password/reset/").fields["csrfmiddlewaretoken"]
    return Form(visitor, "/", path, None, {"csrfmiddlewaretoken": token}, "")


def send(form, body, **options):
    with CaptureQueriesContext(connection) as queries:
        response = form.send(**body, **options)
    return response, wrote(queries)


def visitor_for(act, world):
    role = min(act.allowed & world.people.keys() - {"applicant", "suspended"} or act.allowed)
    anonymous = act.page.startswith(("invitations/", "password/reset/", "apply/"))
    return Visitor(None if anonymous else world.people[role])


def faults_of(act, world):
    visitor = visitor_for(act, world)
    path, body = f"/{act.page.format(**world.names)}", filled(act.body, world.names)
    form, stale = opened(visitor, path), opened(visitor, path)

    first, acted = send(form, body, dropped=True)
    second, acted_again = send(form, body)
    if not acted and not act.page.endswith((*REFUSED, "logout/")):
        yield f"did nothing: {text_of(first)[:300]}"
    if acted_again or (second.status_code, second.get("Location")) != (
        first.status_code,
        first.get("Location"),
    ):
        yield f"a double click gave {first.status_code}, then {second.status_code}"

    late, acted_late = send(stale, body)
    if acted_late and not act.page.endswith(REPEATABLE):
        yield "a stale form acted again"
    if late.status_code >= 500 or (late.status_code >= 400 and not late.context["back"]):
        yield f"a stale form gave {late.status_code}, with no way back"
    typed = [
        text for name, text in body.items() if name in ("text", "grounds", "answer", "rationale")
    ]
    if "Location" not in late and not all(text in late.text for text in typed):
        yield "a stale form lost what was typed"


def test_no_form_acts_twice_or_loses_what_was_typed(hub):
    world, faults = make_world(hub), []
    for act in filter(lambda act: act.page, ACTS):
        with transaction.atomic():
            faults += [f"{act.page}: {fault}" for fault in faults_of(act, world)]
            transaction.set_rollback(True)
    assert not faults, "\n".join(faults)


def test_opening_a_form_or_asking_for_its_head_does_no_act(hub):
    world = make_world(hub)
    # The page of the second factor stores the secret that it shows.
    for act in (act for act in ACTS if act.page and not act.page.endswith("second-factor/")):
        client = visitor_for(act, world).client
        for ask in (client.get, client.head):
            with CaptureQueriesContext(connection) as queries:
                ask(f"/{act.page.format(**world.names)}")
            assert not wrote(queries), act.page
