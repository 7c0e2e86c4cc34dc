"""A sealed task through its whole life, with marker words in all that must stay secret."""

import json

import pytest
from django.core import mail
from django.test import Client

from consortium.governance import pilots, proposals
from consortium.members.models import AuditEntry
from consortium.operations.tick import tick
from consortium.previews import asking
from consortium.results import exposure
from consortium.results.models import Result
from consortium.runs import evidence
from consortium.runs.execution import workers
from consortium.runs.models import Run
from consortium.runs.submissions import planning, submitting
from consortium.spec.errors import Refusal
from consortium.spec.report import job_digest
from consortium.suites.models import SuiteVersion, Task
from consortium.suites.sealing import SERVER
from consortium.suites.splits import salt_of
from tests.support import bundles
from tests.support import factories as make
from tests.support.crawling import crawl, every_address
from tests.support.stand_ins.simulated_workers import ADAPTER, SimulatedWorker, sound_report

pytestmark = pytest.mark.django_db

ITEM, ANSWER, OUTPUT = "zzitem", "zzanswer", "zzoutput"
DEFINITION = """
name: secret
title: A sealed task
description: Its test items are secret.
authors: The tests
licence: CC0-1.0
kind: generation
prompt: "{question}"
answer: answer
scoring: {metric: exact_match, stop: ["\\n"]}
schedule: one_epoch
sealed: true
"""


def rows(question, answer, count=30):
    lines = ({"question": f"{question} {n}?", "answer": f"{answer}{n}"} for n in range(count))
    return "".join(f"{json.dumps(line)}\n" for line in lines).encode()


FILES = {
    "train.jsonl": rows("practice", "a"),
    "validation.jsonl": rows("check", "b"),
    "test.jsonl": rows(ITEM, ANSWER),
}
# Sealed items answered rightly. The proposer's model must lead, to be named on the progress page.
RIGHT = {"acme/panellist": 8, "acme/vendors": 14, "acme/proposers": 23}


def report_for(run):
    if run.task.name != "secret":
        return sound_report(run)
    items, right = evidence.tested_items(run, SERVER), RIGHT.get(run.model.hub_id, 11)
    texts = [{"text": i.answers[0] if n < right else OUTPUT} for n, i in enumerate(items)]
    public = Run.objects.filter(task__name="open", mode=run.mode).first()
    passes = {"direct": texts} | ({} if run.mode == "direct" else {"trained": texts})
    return sound_report(public, **passes, job=job_digest(planning.job_for(run)), rounding=None)


def work(worker):
    """Its words about a sealed run quote the items, as a real log may."""
    assert not tick()
    while run := worker.take():
        words = ITEM if run.task.name == "secret" else "fine"
        worker.heartbeat(phase=words, log=words)
        assert ITEM not in Client().get("/api/v1/queue").text
        report = report_for(run) | ({} if run.mode == "train" else {"adapter": None})
        answer = worker.report(report, ADAPTER if run.mode == "train" else None, words.encode())
        assert answer.status_code == 204, answer.content
        assert not tick()


def leaks(reader, marks, **options):
    client = reader.client if isinstance(reader, SimulatedWorker) else Client()
    if reader and not isinstance(reader, SimulatedWorker):
        client.force_login(reader, "django.contrib.auth.backends.ModelBackend")
        options = {"headers": make.bearer(reader)}
    pages = crawl(client, every_address(), **options)
    return {
        (address, mark) for address, (_, body) in pages.items() for mark in marks if mark in body
    }


@pytest.mark.slow
def test_no_marker_shows_before_the_opening_and_all_can_be_checked_after_it(
    assembly, hub, client, caplog, tmp_path, capsys
):
    make.set_bylaws(
        review_days=0, retest_share=0, retrain_share=0, task_service_days=0, overlap_days=0
    )
    pilots.set_panel([make.make_model("acme/panellist")])
    make.make_suite("1.0", [make.make_task("open")])
    proposer, custodian, member = assembly.delegates
    vendor, operator = make.make_delegate(kind="vendor"), make.make_delegate(kind="associate")
    operator.is_staff = True
    operator.save()
    stranger, trusted = SimulatedWorker(), SimulatedWorker()

    proposal = assembly.propose("add_task", definition=DEFINITION, files=FILES)
    task = Task.objects.get(name="secret")
    marks = (ITEM, ANSWER, OUTPUT, salt_of(task))
    work(stranger)
    assert not Run.objects.filter(task=task).exclude(state="queued").exists()
    assert "trust" in client.get("/api/v1/queue").json()["items"][0]["waiting_because"]
    workers.set_trust(trusted.worker, True)
    work(trusted)
    assert leaks(member, marks) == set()
    proposals.second(custodian, proposal)
    proposals.open_vote(proposer, proposal)
    assert assembly.pass_together(proposal) == ["enacted"]
    slugs = [custodian.organisation.slug]
    assert assembly.decide("name_custodians", task="secret", custodians=slugs).status == "enacted"
    assert assembly.decide("release_suite", slug="2.0").status == "enacted"
    suite = SuiteVersion.objects.get(slug="2.0")
    work(trusted)

    for name in ("vendors", "proposers", "failing"):
        hub.add_model(f"acme/{name}", make.model_files())
    asking.ask(vendor, suite, "acme/vendors")
    submitting.submit(vendor, suite, "acme/vendors")
    submitting.submit(proposer, suite, "acme/proposers")
    work(trusted)
    submitting.submit(vendor, suite, "acme/failing")
    while trusted.take():
        trusted.give_up("model", *[f"NaN on {ITEM}"] * (trusted.run.task == task), log="")
    assert not tick()
    clean, exposed = (
        Result.objects.get(model__hub_id=f"acme/{n}") for n in ("vendors", "proposers")
    )
    assert (exposure.of(clean), exposure.of(exposed).tasks) == (None, ("secret",))
    assert "saw secret" in Client().get("/progress/").text
    for page in (
        exposed.get_absolute_url(),
        "/suites/2.0/board/",
        "/feed.atom",
        "/models/acme/proposers/",
    ):
        assert "sealed items" in client.get(page).text, page

    for reader in (None, vendor, member, operator, stranger, trusted):
        assert leaks(reader, marks) == set(), reader
    assert not AuditEntry.objects.filter(act="task.read").exists()
    assert {mark for _, mark in leaks(custodian, marks)} == set(marks)
    reads = AuditEntry.objects.filter(act="task.read")
    assert set(reads.values_list("actor", flat=True)) == set(slugs)
    written = (
        caplog.text
        + str([vars(each) for each in mail.outbox])
        + str(list(AuditEntry.objects.values()))
    )
    assert not any(mark in written for mark in marks)

    bundle = bundles.download(client, clean, tmp_path)
    code, said = bundles.verify(capsys, bundle)
    assert code == 0 and "not graded again: secret" in said

    with pytest.raises(Refusal, match="still serves"):
        assembly.propose("open_task", task="secret")
    assert assembly.decide("retire_task", task="secret", cause="defeated").status == "enacted"
    assert assembly.decide("release_suite", slug="3.0").status == "enacted"
    assert assembly.decide("open_task", task="secret").status == "enacted"
    opening = tmp_path / "opening.zip"
    opening.write_bytes(client.get(f"/results/{clean.pk}/opening.zip").getvalue())
    code, said = bundles.verify(capsys, bundle, "--opening", opening)
    assert code == 0 and "not graded again" not in said
    assert ITEM in client.get(f"/api/v1/snapshots/{task.spec.snapshots.test}").text


def test_a_test_item_that_also_stands_in_a_public_split_is_refused(assembly):
    make.make_suite("1.0")
    with pytest.raises(Refusal, match="public"):
        files = FILES | {"train.jsonl": FILES["train.jsonl"] + rows(ITEM, ANSWER, 1)}
        assembly.propose("add_task", definition=DEFINITION, files=files)


def test_the_digest_of_sealed_items_confirms_no_guess(assembly):
    make.make_suite("1.0")
    for by in assembly.delegates[:2]:
        assembly.propose("add_task", by, definition=DEFINITION, files=FILES, draft=True)
    one, other = (task.spec.snapshots for task in Task.objects.filter(name="secret"))
    assert one.train == other.train and one.test != other.test and one.questions != other.questions
