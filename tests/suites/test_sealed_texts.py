"""A text's size picks it out of a collection, so nothing public gives one while it is sealed."""

import json

import pytest

from consortium.governance import pilots
from consortium.operations import references
from consortium.results.signing import disclosure
from consortium.spec.records import canonical_json, digest_of
from consortium.suites import sealing
from tests.support import bundles, riddles
from tests.support import factories as make
from tests.support.crawling import crawl, every_address

DEFINITION = """
{name: fresh, title: Fresh text, description: New passages., authors: The tests, licence: CC0-1.0,
kind: text, prompt: "{passage}", scoring: {metric: bits_per_byte}, schedule: one_epoch,
sealed: true}
"""
SIZES = (1777, 2333, 4999)


@pytest.fixture
def suite(assembly):
    pilots.set_panel([])
    make.make_suite("1.0", [make.make_task("open", test=8)])
    texts = {"train": [f"Practice {n}." for n in range(20)], "test": ["x" * n for n in SIZES]}
    files = {
        f"{split}.jsonl": riddles.as_jsonl({"passage": text} for text in its)
        for split, its in texts.items()
    }
    task = riddles.task_of(assembly.propose("add_task", definition=DEFINITION, files=files))
    return make.make_suite("2.0", [task])


def sizes_in(content):
    words = set("".join(c if c.isalnum() or c == "." else " " for c in content).split())
    return {size for size in SIZES if str(size) in words}


@pytest.mark.slow
def test_only_totals_are_public_until_the_opening(suite, client, tmp_path, capsys):
    result = make.publish(suite)
    bundle, lines = bundles.download(client, result, tmp_path), f"/results/{result.pk}/items.jsonl"
    parts = bundles.unpack(bundle)
    public = [body for _, body in crawl(client, every_address()).values()]
    public += [
        client.get(f"/api/v1{lines}").getvalue().decode(),
        *map(bytes.decode, parts.values()),
    ]
    assert not sizes_in(" ".join(public))
    assert bundles.verify(capsys, bundle)[0] == 0
    commitments = digest_of(parts["tasks/fresh/seed-0/commitments.json"])
    assert any(name.endswith(commitments) for name in references.files())

    sealing.open_task(suite.tasks.get())
    assert sizes_in(client.get(f"/api/v1{lines}").getvalue().decode()) == set(SIZES)
    (opening := tmp_path / "opening.zip").write_bytes(
        client.get(f"/results/{result.pk}/opening.zip").getvalue()
    )
    assert bundles.verify(capsys, bundle, "--opening", opening)[0] == 0

    held = json.loads(parts[path := "tasks/fresh/seed-0/commitments.json"])
    held["direct"]["bits_per_byte"] = 1.0
    parts[path] = canonical_json(held)

    def claim(manifest):
        task = manifest["tasks"][0]
        task["direct_score"] = task["runs"][0]["direct_score"] = 0.5
        task["runs"][0]["commitments"] = digest_of(parts[path])

    forged = bundles.pack(bundles.resign(parts, claim), tmp_path)
    status, said = bundles.verify(capsys, forged, "--opening", opening)
    assert status == 1 and "bits per byte are not what its outputs earn" in said


def test_a_bundle_that_was_signed_with_sizes_waits_for_the_opening(
    suite, assembly, client, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(disclosure, "_format", lambda suite, tasks: 2)
    monkeypatch.setattr(disclosure, "_commitments", lambda grading: grading.commitments)
    result = make.publish(suite)
    for address in (f"/api/v1/results/{result.pk}/bundle", f"/results/{result.pk}/bundle.zip"):
        assert client.get(address).status_code == 403
    kept = bundles.download(client, result, tmp_path, headers=make.bearer(assembly.proposer))
    assert bundles.verify(capsys, kept)[0] == 0
    sealing.open_task(suite.tasks.get())
    assert bundles.download(client, result, tmp_path).exists()
