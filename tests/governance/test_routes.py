"""The members' process through the API alone."""

import base64
from functools import cache

import pytest
import yaml

from consortium.governance import schedule
from consortium.governance.models import Proposal
from consortium.members.models import AuditEntry
from consortium.spec.records import canonical_json, digest_of
from tests.support.factories import bearer, make_delegate, model_files
from tests.support.voting import finish_pilot, task_csv, task_terms

QUOTA = {"kind": "amend_bylaws", "changes": {"submission_quota": 3}}
DEFINITION = task_terms()["definition"]
TASK = {"kind": "add_task", "definition": DEFINITION, "files": {"all.csv": task_csv().decode()}}


@pytest.fixture
def post(client):
    headers = cache(bearer)

    def send(delegate, path, body=None, status=None):
        response = client.post(
            f"/api/v1/proposals{path}", body or {}, "application/json", headers=headers(delegate)
        )
        assert response.status_code in ([status] if status else [200, 201]), response.text
        return response.json()

    return send


@pytest.fixture
def carry(assembly, post, client):
    def carry_motion(body):
        number = post(assembly.proposer, "", {"rationale": "Because."} | body)["id"]
        finish_pilot(number)
        post(assembly.seconder, f"/{number}/second")
        post(assembly.proposer, f"/{number}/vote")
        for delegate in assembly.delegates:
            post(delegate, f"/{number}/ballots", {"choice": "yes"})
        assembly.clock.skip(days=14)
        schedule.advance()
        return client.get(f"/api/v1/proposals/{number}").json()

    return carry_motion


@pytest.mark.slow
def test_every_kind_is_carried_through_the_api(assembly, suite, carry, client, hub):
    hub.add_model("acme/newer", model_files())
    slug = make_delegate(admitted=False).organisation.slug
    replacement = {
        "definition": yaml.safe_load(task_terms("second")["definition"]),
        "files": {"all.csv": base64.b64encode(task_csv(60)).decode()},
        "encoding": "base64",
    }
    protocol = suite.protocol.record | {"name": "revised", "batch_size": 4}
    for body in (
        TASK,
        {"kind": "retire_task", "task": "first", "cause": "defeated"},
        {"kind": "replace_task", "task": "second", "cause": "compromised", **replacement},
        {"kind": "change_protocol", "protocol": protocol},
        {"kind": "change_reference", "model": "acme/newer"},
        {"kind": "change_pilot_panel", "models": ["acme/newer"]},
        {"kind": "release_suite", "slug": "2.0"},
        {"kind": "close_suite", "suite": "1.0"},
        {"kind": "admit_member", "organisation": slug},
        {"kind": "suspend_member", "organisation": slug},
        {"kind": "appoint_chair", "email": assembly.seconder.email},
        QUOTA,
    ):
        record = carry(body)
        assert (record["status"], record["vote"]["tally"]["yes"]) == ("enacted", 3), record
        assert client.get(f"/proposals/{record['id']}/").status_code == 200
    changes = client.get("/api/v1/suites/2.0/changes").json()
    assert (changes["tasks"], changes["retired"]) == (["second", "larger"], ["first", "second"])
    assert (changes["protocol"], len(changes["proposals"])) == ("revised", 6)
    assert client.get("/api/v1/pilot-panel").json()["items"][0]["model"] == "acme/newer"
    [listed] = client.get("/api/v1/proposals?kind=add_task&status=enacted").json()["items"]
    assert (listed["kind"], listed["status"]) == ("add_task", "enacted")


def test_a_draft_is_introduced_discussed_amended_and_withdrawn(assembly, suite, post, client):
    proposer, other = assembly.proposer, assembly.seconder
    draft = post(proposer, "", TASK | {"rationale": "First.", "owner": "Us", "draft": True})
    path = f"/{draft['id']}"
    assert (draft["acts"], draft["pilot"]) == (["introduce", "amend", "withdraw"], None)
    assert client.get(f"/api/v1/proposals{path}", headers=bearer(other)).status_code == 404
    assert client.get("/api/v1/proposals").json()["items"] == []

    unspent = {"used": {"hours": 0, "price": None, "currency": "USD"}, "still_needed": None}
    pilot = post(proposer, f"{path}/introduction")["pilot"]
    assert pilot == {"runs": 6, "done": 2, "failures": []} | unspent
    assert "pilot" in post(proposer, f"{path}/vote", status=409)["error"]["message"]
    post(other, f"{path}/comments", {"text": "Say more."})
    post(proposer, f"{path}/amendments", QUOTA | {"rationale": "Other."}, status=422)
    again = {"kind": "add_task", "definition": DEFINITION, "rationale": "More."}
    amended = post(proposer, f"{path}/amendments", again)
    assert amended["motion"] == draft["motion"]
    assert [text["rationale"] for text in (*amended["earlier_texts"], amended)] == [
        "First.",
        "More.",
    ]
    assert amended["comments"][0]["author"] == other.organisation.slug
    post(other, f"{path}/second?revision=1", status=409)
    assert post(proposer, f"{path}/withdrawal")["status"] == "withdrawn"


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"kind": "abolish"}, "add_task"),
        ({"kind": "retire_task"}, "task"),
        (QUOTA | {"rationale": " "}, "rationale"),
        (QUOTA | {"changes": {"vote_dayz": 1}}, "vote_dayz"),
        (QUOTA | {"chnages": {}}, "chnages"),
        (TASK | {"encoding": "base64"}, "not base64"),
        (TASK | {"files": {"all.csv": "\ud800"}}, "files"),
        (TASK | {"definition": {"name": "\ud800"}}, "The definition"),
        ({"kind": "admit_member", "organisation": "nobody"}, "nobody"),
    ],
)
def test_a_bad_proposal_is_refused_with_its_cause(assembly, suite, post, body, cause):
    answer = post(assembly.proposer, "", {"rationale": "Because."} | body, status=422)
    assert cause in answer["error"]["message"]
    assert not Proposal.objects.exists()


def test_counted_ballots_open_the_commitments_in_the_audit_log(assembly, carry, client):
    number = carry(QUOTA)["id"]
    ballots = client.get(f"/api/v1/proposals/{number}/ballots").json()["items"]
    assert [ballot["choice"] for ballot in ballots] == ["yes"] * 3
    for ballot in ballots:
        entry = AuditEntry.objects.get(pk=ballot["audit_entry"])
        assert digest_of(canonical_json(ballot["sealed"])) == entry.commitment
