"""What a small upload can cost the site. `benchmarks.uploads` sends these at full size."""

import io
import json
import random
import struct
import tracemalloc
import zipfile
from contextlib import contextmanager

import pytest

from consortium.launches import self_runs
from consortium.runs.execution import adapter_checks
from consortium.runs.models import HubModel
from consortium.spec.bundle.evidence import INDEX
from consortium.spec.errors import Refusal
from consortium.spec.records import digest_of
from tests.support import factories as make
from tests.support.launches import evidence_parts
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_workers import ADAPTER, SimulatedWorker, sound_report

pytestmark = pytest.mark.django_db
MIB = 2**20
REPORT, WEIGHTS = "tasks/one/seed-0/report.json", "tasks/one/seed-0/adapter.safetensors"


@pytest.fixture
def suite(files):
    return make.make_suite("1.0", [make.make_task("one")])


@pytest.fixture
def refusal(suite, files):
    """Why evidence is refused, which must take little memory and store nothing."""
    vendor = make.make_delegate(kind="vendor")

    def send(evidence):
        stored = sorted(files.rglob("*"))
        with memory_under(8), pytest.raises(Refusal) as raised:
            self_runs.upload(vendor, evidence, now=True)
        assert sorted(files.rglob("*")) == stored
        return str(raised.value)

    return send


@contextmanager
def memory_under(mebibytes):
    tracemalloc.start()
    try:
        yield
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < mebibytes * MIB


def deflated(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in parts.items():
            archive.writestr(path, content)
    return io.BytesIO(file.getvalue())


def parts_with(suite, adapter=ADAPTER, files=(), **changes):
    """Sound evidence, but for this adapter and these changes to its report."""
    parts = evidence_parts(suite, HubModel(hub_id="own", revision="1" * 40, files=files))
    report = json.loads(parts[REPORT]) | {"adapter": digest_of(adapter)} | changes
    parts |= {REPORT: json.dumps(report, separators=(",", ":")).encode(), WEIGHTS: adapter}
    index = json.loads(parts[INDEX])
    index["runs"][0] |= {"report": digest_of(parts[REPORT]), "adapter": digest_of(adapter)}
    return parts | {INDEX: json.dumps(index).encode()}


def trained_weights(count):
    noise = random.Random(0)
    numbers = struct.pack(f"<{count}f", *(noise.gauss(0, 0.01) for _ in range(count)))
    return fake_weights(count)[: -len(numbers)] + numbers


def test_a_report_is_held_to_its_tasks_items_before_it_is_parsed(suite, refusal):
    def with_report(**changes):
        return refusal(deflated(parts_with(suite, **changes)))

    assert "bytes unpack to" in with_report(direct=[{}] * 700_000)
    assert "the most that the protocol can give on 40" in with_report(direct=[{}] * 300_000)
    assert "more direct outputs than its 40" in with_report(direct=[{}] * 80_000)
    assert "it has 8,000 faults" in with_report(curve=[{}] * 4000)
    assert "pieces of JSON" in with_report(curve=[{}] * 80_000)


def test_an_index_is_counted_before_it_is_parsed(refusal):
    assert "pieces of JSON" in refusal(deflated({INDEX: json.dumps({"runs": [{}] * 200_000})}))


def test_entries_are_not_listed_if_there_are_too_many_whatever_the_archive_says(refusal):
    content = deflated({f"{n:0250}": b"" for n in range(30_000)}).getvalue()
    claims_one = content[:-14] + struct.pack("<HH", 1, 1) + content[-10:]
    for each in (content, claims_one):
        assert "at most 10,000 files" in refusal(io.BytesIO(each))


def test_a_small_upload_does_not_fill_the_storage(suite, refusal):
    zeros = bytearray(deflated(parts_with(suite, fake_weights(MIB // 8))).getvalue())
    assert "which trained weights do not" in refusal(io.BytesIO(zeros))
    packed_size = zeros.rindex(WEIGHTS.encode()) - 26
    struct.pack_into("<I", zeros, packed_size, MIB)
    assert "reach beyond its end" in refusal(io.BytesIO(zeros))


def test_an_adapter_is_held_to_its_model_and_protocol(suite, refusal):
    most = adapter_checks.most_weights(parameters=10_000, rank=8)
    small = [{"path": "model.safetensors", "size": 5000, "sha256": "0" * 64}]
    too_large = deflated(parts_with(suite, trained_weights(most + 1), small))
    assert "holds at most 51,200 numbers" in refusal(too_large)
    zipped_again = deflated(parts_with(suite, trained_weights(most), small))
    assert self_runs.upload(make.make_delegate(kind="vendor"), zipped_again, now=True)[1]

    make.make_submission(suite, make.make_model(parameters=10_000))
    worker = SimulatedWorker()
    for adapter, status in [(fake_weights(most + 1), 422), (fake_weights(most), 204)]:
        report = sound_report(worker.run or worker.take(), adapter=digest_of(adapter))
        assert worker.report(report, adapter).status_code == status


def test_a_workers_overlong_report_is_refused_in_little_memory(suite):
    make.make_submission(suite)
    worker = SimulatedWorker()
    report = json.dumps(sound_report(worker.take(), direct=[{}] * 60_000)).encode()
    with memory_under(8):
        assert "more direct outputs" in worker.report(report).text


def test_a_workers_upload_is_not_received_if_it_is_larger_than_its_job_can_give(suite):
    make.make_submission(suite, make.make_model(parameters=10**8))
    worker = SimulatedWorker()
    worker.take()
    route = f"/api/v1/worker/attempts/{worker.lease['attempt']}/report"
    assert worker.client.post(route, CONTENT_LENGTH=160 * MIB).status_code == 413


def test_evidence_for_another_job_is_refused_and_that_of_procedure_2_need_name_none(suite, refusal):
    parts = parts_with(suite)
    other_model = parts | {INDEX: parts[INDEX].replace(b"1" * 40, b"2" * 40)}
    assert "of another job" in refusal(deflated(other_model))
    assert "does not name its job" in refusal(deflated(parts_with(suite, job=None)))
    earlier = json.loads(parts[REPORT])["environment"] | {"procedure": 2}
    evidence = deflated(parts_with(suite, job=None, environment=earlier))
    assert self_runs.upload(make.make_delegate(kind="vendor"), evidence, now=True)[1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_body_is_counted_before_it_is_parsed_and_its_texts_are_not(client, encoding):
    headers = make.bearer(make.make_delegate())

    def post(body):
        content = json.dumps(body, ensure_ascii=False).encode(encoding)
        return client.generic("POST", "/api/v1/proposals", content, headers=headers)

    # In UTF-16, a byte of this letter is a quote.
    assert post({"kind": "\N{BULLET}", "files": [[]] * 60_000}).status_code == 413
    assert post({"kind": "none", "rationale": '",[{:' * 60_000}).status_code == 422
