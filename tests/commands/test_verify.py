"""These run on the stored bundle of format 1, which every later release must still verify."""

import json
import random
import stat
import subprocess
import sys
import zipfile
from base64 import b64decode, b64encode

import jsonschema
import pytest

from consortium.spec.bundle import archive, manifest
from consortium.spec.records import digest_of
from tests.support.bundles import FORMAT_1, pack, resign, unpack, verify

KEY = "431aa492d635961b5bbba8c0131b86d829deb5c81f5afabdab79abe89996445a"
RATIO = 4.06201920231798
RUN = "tasks/first/seed-0"


@pytest.fixture
def parts():
    return unpack(FORMAT_1)


@pytest.fixture
def refusal(capsys, tmp_path):
    def said(bundle, *flags):
        path = pack(bundle, tmp_path) if isinstance(bundle, dict) else bundle
        status, output = verify(capsys, path, *flags)
        assert status == 1 and "Verified" not in output
        return output

    return said


def edited(content, change):
    value = json.loads(content)
    change(value)
    return json.dumps(value, separators=(",", ":")).encode()


def raise_score(fields):
    fields["tasks"][0]["runs"][0]["score"] = fields["tasks"][0]["score"] = 0.99


def test_the_stored_bundle_verifies_without_django_or_torch():
    command = [sys.executable, "-X", "importtime", "-m", "consortium", "verify", FORMAT_1]
    done = subprocess.run([*command, "--key", KEY, "--json"], capture_output=True, check=True)

    found = json.loads(done.stdout)
    assert (found["verified"], found["trusted"], found["ratio"]) == (True, True, RATIO)
    assert not {b"django", b"torch", b"numpy"} & set(done.stderr.split())


def test_the_stored_manifest_fits_the_schema(parts):
    jsonschema.Draft202012Validator.check_schema(schema := manifest.json_schema())
    jsonschema.validate(json.loads(parts["manifest.json"]), schema)


def test_a_bundles_own_key_is_shown_and_never_trusted(parts, refusal, capsys):
    status, said = verify(capsys, FORMAT_1)
    assert status == 0 and KEY in said and "NOT CHECKED: who made it" in said
    assert "verified" not in said.lower()
    found = json.loads(verify(capsys, FORMAT_1, "--json")[1])
    assert (found["verified"], found["consistent"]) == (False, True)

    forged = resign(parts, lambda fields: fields.update(consortium="Another"))
    assert "not among the keys that you trust" in refusal(forged, "--key", KEY)


def test_a_trusted_key_is_taken_as_people_save_or_paste_it(parts, refusal, capsys, tmp_path):
    (saved := tmp_path / "keys.pem").write_bytes(
        b"\xef\xbb\xbf# Their key\r\n" + parts["key.pem"].replace(b"\n", b"\r\n")
    )
    for key in (saved, f" SHA256:{KEY.upper()} "):
        assert "(trusted)" in verify(capsys, FORMAT_1, "--key", key)[1]
    assert "neither a fingerprint" in refusal(FORMAT_1, "--key", KEY[:20])
    assert "holds no public key" in refusal(FORMAT_1, "--key", FORMAT_1)


def test_every_changed_or_missing_file_is_named(parts, refusal):
    for path, content in parts.items():
        middle = len(content) // 2
        changed = content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
        assert path in refusal(parts | {path: changed})
        assert f"{path} is missing" in refusal({k: v for k, v in parts.items() if k != path})
    assert "'notes.txt' is not among" in refusal(parts | {"notes.txt": b""})


def test_a_changed_answer_and_a_changed_adapter_are_named(parts, refusal):
    report = edited(
        parts[f"{RUN}/report.json"], lambda r: r["trained"][0]["loglikelihoods"].reverse()
    )
    assert "(the model's answers) has been altered" in refusal(
        parts | {f"{RUN}/report.json": report}
    )
    assert "(the adapter) has been altered" in refusal(parts | {f"{RUN}/adapter.safetensors": b"x"})


def test_a_changed_score_is_named_wherever_it_is_changed(parts, refusal):
    changed = edited(parts["manifest.json"], raise_score)
    assert "tasks.0.score" in refusal(parts | {"manifest.json": changed})

    payload = b64encode(changed).decode()
    envelope = edited(parts["envelope.json"], lambda fields: fields.update(payload=payload))
    said = refusal(parts | {"manifest.json": changed, "envelope.json": envelope})
    assert "signature:" in said and "score of first, seed 0: 0.99 is claimed" in said


@pytest.mark.parametrize("field", ["sig", "keyid", "payloadType"])
def test_a_changed_signature_is_named(parts, refusal, field):
    envelope = json.loads(parts["envelope.json"])
    holder = envelope if field == "payloadType" else envelope["signatures"][0]
    holder[field] = b64encode(b64decode(envelope["signatures"][0]["sig"])[::-1]).decode()
    assert "signature:" in refusal(parts | {"envelope.json": json.dumps(envelope).encode()})


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (raise_score, "score of first, seed 0: 0.99 is claimed"),
        (
            lambda m: m["tasks"][0]["runs"][0].update(direct_score=0.99),
            "direct score of first, seed",
        ),
        (lambda m: m["tasks"][1].update(score=0.99), "score of second: 0.99 is claimed"),
        (lambda m: m.update(ratio=9.0), "ratio: 9.0 is claimed"),
        (lambda m: m["suite"].update(floor=0.02), "suite: its digest"),
        (lambda m: m["tasks"][0]["runs"].append(m["tasks"][0]["runs"][0]), "seeds are not"),
        (lambda m: m["tasks"][0].update(name="../x"), "tasks.0.name"),
        (lambda m: m.update(format=4, novelty=1), "has format 4"),
    ],
)
def test_a_valid_signature_does_not_excuse_a_false_manifest(parts, refusal, change, named):
    assert named in refusal(resign(parts, change))


def test_an_answer_key_that_is_not_the_tasks_is_found_out(parts, refusal):
    path = "tasks/first/test.jsonl"
    parts[path] = parts[path].replace(b'"label":1', b'"label":0')
    forged = resign(parts, lambda m: m["tasks"][0]["snapshots"].update(test=digest_of(parts[path])))
    assert "items are not those in tasks/first/task.json" in refusal(forged)


def test_text_in_a_bundle_cannot_drive_the_terminal(parts, capsys, tmp_path):
    forged = resign(parts, lambda fields: fields.update(consortium="x\x1b[2J\nKey (trusted)"))
    said = verify(capsys, pack(forged, tmp_path))[1]
    assert r"x\x1b[2J\nKey (trusted)" in said and "\x1b" not in said


def test_a_bundle_that_is_cut_short_or_absent_is_refused(refusal, tmp_path):
    whole, path = FORMAT_1.read_bytes(), tmp_path / "short.zip"
    for length in (0, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        assert "cut short" in refusal(path)
    assert "cannot be read" in refusal(tmp_path / "absent.zip")
    assert "cannot be read" in refusal(tmp_path)


def test_damage_anywhere_is_refused_cleanly_unless_the_content_is_intact(parts, capsys, tmp_path):
    whole, path, draw = FORMAT_1.read_bytes(), tmp_path / "damaged.zip", random.Random(0)
    directory = range(whole.index(b"PK\1\2"), len(whole))
    for place in draw.sample(range(len(whole)), 30) + draw.sample(directory, 120):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        assert verify(capsys, path)[0] == 1 or unpack(path) == parts


@pytest.mark.parametrize("path", ["../x", "/etc/x", "tasks/../../x", "..\\x", "C:/x", "a//b"])
def test_a_path_outside_the_bundle_is_refused(parts, refusal, path):
    assert "a path outside itself" in refusal(parts | {path: b"x"})


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "fields", "cause"),
    [
        ("link", {"external_attr": stat.S_IFLNK << 16}, "holds a link"),
        ("manifest.json", {}, "twice"),
        ("packed", {"compress_type": zipfile.ZIP_BZIP2}, "otherwise than by deflate"),
    ],
)
def test_an_entry_that_is_no_plain_file_is_refused(parts, refusal, tmp_path, name, fields, cause):
    entry = zipfile.ZipInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    with zipfile.ZipFile(path := pack(parts, tmp_path), "a") as bundle:
        bundle.writestr(entry, b"x")
    assert cause in refusal(path)


def test_an_oversized_bundle_is_refused_before_it_is_read(parts, refusal, monkeypatch):
    assert "oversized: 'manifest.json'" in refusal(parts | {"manifest.json": bytes(9 * 2**20)})
    assert "oversized" in refusal(parts | {f"{n}": b"" for n in range(archive.MOST_FILES)})
    monkeypatch.setattr(archive, "MOST_BYTES", 2**20)
    assert "oversized: its content" in refusal(parts | {"tasks/padding": bytes(2**20)})


def test_a_forged_bundle_is_held_to_its_own_task_before_it_is_parsed(parts, refusal):
    def signed_with(path, content):
        """A forger's own key signs for it."""
        old, new = (digest_of(each).encode() for each in (parts[path], content))
        named = {"manifest.json": parts["manifest.json"].replace(old, new), path: content}
        return resign(parts | named, lambda fields: None)

    def empty(key, count):
        return json.dumps({key: [{}] * count}).encode()

    items, task = "tasks/first/test.jsonl", "tasks/first/task.json"
    boast = edited(parts[task], lambda fields: fields["sizes"].update(test=10**6))
    assert "more direct outputs" in refusal(
        signed_with(f"{RUN}/report.json", empty("direct", 10**6))
    )
    assert "items of its task" in refusal(signed_with(items, parts[items] * 100))
    assert "too small for the 1,000,000 test items" in refusal(signed_with(task, boast))
    assert "pieces of JSON" in refusal(resign(parts, lambda f: f.update(tasks=[{}] * 10**5)))
    assert "pieces of JSON" in refusal(parts | {"manifest.json": empty("tasks", 10**5)})
    assert "bytes unpack to" in refusal(parts | {items: bytes(64 * 2**20)})


def test_a_bundle_that_was_unpacked_and_zipped_again_verifies(parts, capsys, tmp_path):
    again = pack({"tasks/": b""} | dict(reversed(parts.items())), tmp_path)
    assert verify(capsys, again)[0] == 0
