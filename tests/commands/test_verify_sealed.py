"""The bundle of format 2 that is kept for good, with its opening."""

import json

from consortium.spec.records import canonical_json, digest_of
from tests.support.bundles import FORMAT_2, OPENING, pack, resign, unpack, verify

ITEMS, RUN = "tasks/secret/test.jsonl", "tasks/secret/seed-0"


def test_it_verifies_sealed_and_in_full_with_its_opening(capsys):
    sealed, whole = (
        json.loads(verify(capsys, FORMAT_2, "--json", *flags)[1])
        for flags in ([], ["--opening", OPENING])
    )
    assert (sealed["consistent"], sealed["not_graded_again"]) == (True, ["secret"])
    assert (whole["consistent"], whole["not_graded_again"]) == (True, [])
    assert whole["peak_ratio"] and ITEMS not in unpack(FORMAT_2)


def test_a_changed_item_or_output_is_named(capsys, tmp_path):
    def problems(changes):
        code, said = verify(
            capsys, FORMAT_2, "--opening", pack(unpack(OPENING) | changes, tmp_path)
        )
        assert code == 1
        return said

    items = unpack(OPENING)[ITEMS].replace(b"test 3:", b"test three:")
    assert "test item 3 is not the one that was committed to" in problems({ITEMS: items})
    report = json.loads(unpack(OPENING)[f"{RUN}/report.json"])
    report["trained"][5]["loglikelihoods"][0] -= 1
    assert "trained output on item 5 is not" in problems(
        {f"{RUN}/report.json": canonical_json(report)}
    )


def test_a_false_mark_passes_while_sealed_and_is_named_at_the_opening(capsys, tmp_path):
    parts = unpack(FORMAT_2)
    held = json.loads(parts[path := f"{RUN}/commitments.json"])
    marks = held["trained"]["marks"]
    held["trained"]["marks"] = marks[1:] + marks[0]
    parts[path] = canonical_json(held)

    def vouch(manifest):
        (task,) = (each for each in manifest["tasks"] if each.get("sealed"))
        task["runs"][0]["commitments"] = digest_of(parts[path])

    forged = pack(resign(parts, vouch), tmp_path)
    assert verify(capsys, forged)[0] == 0
    code, said = verify(capsys, forged, "--opening", OPENING)
    assert code == 1 and "trained mark of item" in said
