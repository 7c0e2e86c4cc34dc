import re

import pytest

from consortium.runs.hub import namespaces
from consortium.runs.models import Hold, HubModel
from consortium.runs.submissions import submitting
from consortium.spec.errors import Conflict
from tests.support import factories as make
from tests.support.launches import PRIVATE, prove
from tests.support.pages import Visitor

pytestmark = pytest.mark.django_db


def test_a_namespace_is_proved_by_a_file_on_main_that_is_this_organisations_own(hub, vendor):
    rival, repository = make.make_delegate(), hub.add_model("Other/proof", {"README.md": ""})
    with pytest.raises(namespaces.Unproved) as refusal:
        namespaces.prove(vendor, "other/proof")
    (file,) = re.findall(r"lm-consortium-\w+\.txt", str(refusal.value))
    repository.commit({file: ""}, ref="refs/pr/1")
    with pytest.raises(namespaces.Unproved):
        namespaces.prove(vendor, "other/proof@refs/pr/1")
    repository.commit({file: ""})
    with pytest.raises(namespaces.Unproved):
        namespaces.prove(rival, "other/proof")
    assert namespaces.prove(vendor, "other/proof")[0].name == "other"
    with pytest.raises(Conflict, match="Acme has proved other already"):
        prove(hub, rival, "other")


@pytest.mark.slow
@pytest.mark.parametrize("gated", [False, True])
def test_to_anyone_else_a_private_repository_is_a_missing_one_on_every_route(
    client, hub, vendor, suite, gated
):
    rival = make.make_delegate()
    prove(hub, rival, "rival")
    headers, visitor = make.bearer(rival), Visitor(rival)

    def answers(name):
        asked = {"model": name, "suite": "1.0"}
        motion = {"rationale": "Why not."}
        for route, body in (
            ("checks", asked),
            ("submissions", asked),
            ("submissions", asked | {"hold": True}),
            ("previews", asked),
            ("proposals", motion | {"kind": "change_reference", "model": name}),
            ("proposals", motion | {"kind": "change_pilot_panel", "models": [name]}),
            ("account/namespaces", {"repository": name}),
        ):
            sent = client.post(f"/api/v1/{route}", body, "application/json", headers=headers)
            yield sent.status_code, sent.json()
        for page in ("/submit/", "/previews/new/"):
            yield visitor.form(page).refused(**asked).text
        yield client.get(f"/models/{name}/").status_code

    names = ("acme/secret", "acme/secret@no-such-branch", "rival/moved")
    before = [list(answers(name)) for name in names]
    assert {answer[0] for answer in before[0][:6]} == {422}
    hub.add_model("rival/moved", make.model_files(), **PRIVATE, gated=gated)
    hub.rename("rival/moved", "acme/secret")
    assert submitting.submit(vendor, suite, "acme/secret").new
    assert [list(answers(name)) for name in names] == before


def test_a_private_model_is_always_held_unless_the_bylaws_allow_no_hold(hub, vendor, suite):
    hub.add_model("acme/secret", make.model_files(), **PRIVATE)
    make.set_bylaws(held_results="no")
    with pytest.raises(Conflict, match="is private, so its result would be held"):
        submitting.submit(vendor, suite, "acme/secret")
    make.set_bylaws(held_results="yes")
    hub.fail(503)
    waiting = submitting.submit(vendor, suite, "acme/secret").submission
    hub.recover()
    submitting.retry_intake()
    assert Hold.objects.get().submission == waiting
    assert HubModel.objects.get(hub_id="acme/secret").private
