import json
from datetime import timedelta

import pytest
from django.utils import timezone

from consortium.launches import evidence_checks, self_runs
from consortium.launches.models import SelfRun
from consortium.operations import references
from consortium.operations.tick import tick
from consortium.results.review import corrections
from consortium.runs.execution import report_checks
from consortium.runs.hub import intake
from consortium.runs.hub.lookup import with_both_hashes
from consortium.runs.hub.model_names import ModelName, parse_name
from consortium.runs.models import HubModel, Run
from consortium.runs.submissions import quota, submitting
from consortium.spec.bundle.manifest import SELF_RUN
from consortium.spec.errors import Conflict
from consortium.spec.records import digest_of
from tests.support import bundles
from tests.support import factories as make
from tests.support.crawling import crawl, every_address
from tests.support.launches import evidence_parts, zipped

pytestmark = pytest.mark.django_db
REPORT = "tasks/one/seed-0/report.json"


def weights(letter):
    return [{"path": "model.safetensors", "size": 4, "sha256": letter * 64}]


def local(name="own", letter="a"):
    return HubModel(hub_id=name, revision="1" * 40, files=weights(letter))


def listed(vendor, suite, model, skill=0.9, **terms):
    terms = terms if "publish_after" in terms else terms | {"now": True}
    self_run, _ = self_runs.upload(vendor, zipped(evidence_parts(suite, model, skill)), **terms)
    return after_a_tick(self_run)


def after_a_tick(self_run):
    assert not tick()
    return SelfRun.objects.get(pk=self_run.pk)


def test_its_page_badge_citation_and_bundle_all_say_unverified(
    vendor, suite, client, tmp_path, capsys
):
    it = listed(vendor, suite, local())
    assert it.ratio == pytest.approx(3)
    page = it.get_absolute_url()
    citation = client.get(f"/api/v1/self-runs/{it.pk}").json()["citation"]
    texts = [client.get(at).text for at in (page, f"{page}badge.svg", "/", "/self-runs/")]
    (tmp_path / "b.zip").write_bytes(client.get(f"{page}bundle.zip").getvalue())
    code, said = bundles.verify(capsys, tmp_path / "b.zip")
    assert code == 0
    assert all(SELF_RUN in text for text in (*texts, citation["text"], citation["bibtex"], said))
    assert sum("evidence of self-run" in role for role in references.files().values()) == 3


@pytest.mark.slow
def test_made_up_evidence_for_a_public_commit_changes_nothing_and_is_contradicted(
    vendor, suite, client
):
    make.publish(suite)
    model = make.make_model("other/public", files=weights("b"))
    assert not tick()
    wanted = [each for each in every_address() if each.startswith("/api/")]
    before, runs = crawl(client, wanted), Run.objects.count()
    it = listed(vendor, suite, HubModel(hub_id=model.hub_id, revision=model.revision, files=[]))
    after = crawl(client, wanted)
    assert {each for each in wanted if before[each] != after[each]} == {
        "/api/v1/audit",
        "/api/v1/self-runs",
    }
    assert Run.objects.count() == runs

    result = make.publish(suite, model, 0.4)
    assert result.scores == {"one": 0.4, "two": 0.4}
    it = after_a_tick(it)
    assert (it.state, it.result) == ("contradicted", result)
    assert "it claims 0.9000, and ours gave 0.4000" in client.get(it.get_absolute_url()).text
    badge = client.get(f"{it.get_absolute_url()}badge.svg").text
    assert "contradicted" in badge and "ratio" not in badge


@pytest.mark.slow
@pytest.mark.parametrize(("skill", "state"), [(0.56, "confirmed"), (0.48, "contradicted")])
def test_the_same_weights_settle_it_even_after_it_has_lapsed(vendor, suite, clock, skill, state):
    it = listed(vendor, suite, local(), 0.6)
    make.publish(suite, make.make_model(files=weights("b")), 0.6)
    assert after_a_tick(it).state == "unverified"
    clock.skip(days=91)
    assert after_a_tick(it).state == "lapsed"
    make.publish(suite, make.make_model(files=weights("a")), skill)
    assert after_a_tick(it).state == state


def test_with_sealed_tasks_it_has_only_a_ratio_over_the_public_ones(
    vendor, client, tmp_path, capsys
):
    suite = make.make_suite("2.0", [make.make_task("one"), make.make_task("secret", sealed=True)])
    it = listed(vendor, suite, local())
    shown = client.get(f"/api/v1/self-runs/{it.pk}").json()
    assert (shown["ratio"], shown["public_ratio"]) == (None, pytest.approx(3))
    (tmp_path / "b.zip").write_bytes(client.get(f"/api/v1/self-runs/{it.pk}/bundle").getvalue())
    code, said = bundles.verify(capsys, tmp_path / "b.zip")
    assert code == 0 and "Ratio over the public tasks 3.0000" in said


def test_a_members_objection_is_shown_at_once_and_a_vote_strikes_it(
    vendor, suite, assembly, client
):
    it = listed(vendor, suite, local())
    proposal = assembly.put("strike_self_run", result=it.pk)
    assert "For good reasons." in client.get(it.get_absolute_url()).text
    assert assembly.pass_together(proposal) == ["enacted"]
    assert after_a_tick(it).state == "struck"


def test_it_cannot_change_once_listed_and_needs_its_bylaw(vendor, suite):
    it = listed(vendor, suite, local(), name="Acme 1")
    assert listed(vendor, suite, local(), name="Acme 1") == it
    for terms in ({"name": "Acme 2"}, {"publish_after": timezone.now() + timedelta(days=2)}):
        with pytest.raises(Conflict, match="listed already"):
            listed(vendor, suite, local(), **terms)
    with pytest.raises(Conflict, match="neither withdrawn nor changed"):
        self_runs.withdraw(vendor, it)
    make.set_bylaws(self_run_results=False)
    with pytest.raises(Conflict, match="allow no self-run"):
        listed(vendor, suite, local("other"))


@pytest.mark.slow
def test_bad_evidence_is_refused_with_its_cause_and_costs_nothing(
    vendor, suite, client, files, monkeypatch
):
    suite = make.make_suite("2.0", [make.make_task("one"), make.make_task("two")])
    good, headers = evidence_parts(suite, local()), make.bearer(vendor)
    stored = sorted(files.rglob("*"))

    def refusal(file, status=422, **more):
        answer = client.post(
            "/api/v1/self-runs", {"evidence": file, "now": True}, headers=headers, **more
        )
        assert answer.status_code == status
        return answer.json()["error"]["message"]

    def with_report(**changes):
        content = json.dumps(json.loads(good[REPORT]) | changes).encode()
        index = good["evidence.json"].replace(
            *(digest_of(c).encode() for c in (good[REPORT], content))
        )
        return zipped(good | {REPORT: content, "evidence.json": index})

    def with_index(**changes):
        return zipped(
            good
            | {"evidence.json": json.dumps(json.loads(good["evidence.json"]) | changes).encode()}
        )

    short = zipped(good)
    short.truncate(len(short.getvalue()) // 2)
    assert "cut short" in refusal(short)
    assert "has no evidence.json" in refusal(zipped({"manifest.json": b"{}"}))
    assert "has not released" in refusal(with_index(suite_digest="0" * 64))
    assert "has not released" in refusal(with_index(suite="1.0"))
    assert "no run of one" in refusal(with_index(runs=[]))
    assert "does not name" in refusal(zipped(good | {"notes.txt": b""}))
    assert "is not the file" in refusal(zipped(good | {REPORT: b"{}"}))
    assert "one, seed 0: There are 0 outputs" in refusal(with_report(trained=[]))
    assert "The protocol chooses step 2" in refusal(with_report(chosen_step=1))
    assert "at most 512 MB" in refusal(
        zipped(good), 413, CONTENT_LENGTH=evidence_checks.LARGEST + 1
    )
    monkeypatch.setattr(report_checks, "LARGEST_REPORT", 100)
    assert "report.json is over" in refusal(zipped(good))
    assert sorted(files.rglob("*")) == stored
    assert not SelfRun.objects.exists() and quota.ledger(vendor.organisation).spent == 0


def test_evidence_of_an_earlier_procedure_is_still_taken(vendor, suite, monkeypatch):
    monkeypatch.setattr("tests.support.stand_ins.simulated_models.PROCEDURE", 2)
    assert listed(vendor, suite, local()).state == "unverified"


@pytest.mark.slow
@pytest.mark.parametrize("review_days", [0, 14], ids=["published", "under review"])
def test_a_result_that_it_could_have_been_copied_from_confirms_nothing(
    vendor, suite, clock, review_days
):
    make.set_bylaws(review_days=review_days)
    model = make.make_model("other/model", files=weights("a"))
    theirs = make.finish_submission(make.make_submission(suite, model), 0.9)
    make.pass_audits(theirs)
    copied = listed(vendor, suite, model, name="Our Own Model")
    clock.skip(days=review_days)
    after_a_tick(copied)
    corrections.correct(theirs, "Drawn up again.")
    assert after_a_tick(copied).state == "unverified"


@pytest.mark.slow
def test_only_a_model_with_all_its_files_settles_it(vendor, suite, hub):
    def on_the_hub(name, tokenizer):
        hub.add_model(name, make.model_files(**{"tokenizer.json": tokenizer}))
        return intake.pin(parse_name(name))

    true = on_the_hub("acme/true", {})
    # A folder's files are known by their SHA-256, and small ones on the Hub by git's hash.
    files = [with_both_hashes(ModelName(true.hub_id, true.revision), f) for f in true.spec.files]
    in_folder = [file.model_copy(update={"blob_id": None}).to_json() for file in files]
    honest = listed(vendor, suite, HubModel(hub_id="own", revision="1" * 40, files=in_folder), 0.6)

    make.publish(suite, on_the_hub("rival/spoilt", {"normalizer": "spoilt"}), 0.25)
    assert after_a_tick(honest).state == "unverified"
    make.publish(suite, true, 0.6, delegate=vendor)
    assert after_a_tick(honest).state == "confirmed"


def test_what_it_declares_passes_to_a_later_submission_of_the_weights(vendor, suite, hub):
    hub.add_model("acme/true", make.model_files())
    files = intake.pin(parse_name("acme/true")).files
    own = HubModel(hub_id="own", revision="1" * 40, files=files)
    listed(vendor, suite, own, trained_on_suite="It was trained on task one.")
    submission = submitting.submit(vendor, suite, "acme/true").submission
    assert submission.trained_on_suite == "It was trained on task one."
