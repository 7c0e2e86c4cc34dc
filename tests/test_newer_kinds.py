"""Peak, a sealed text task and an encoder-decoder, from real rows to a reproduced bundle."""

import json

from consortium.operations.loading import load_suite
from consortium.runs.submissions import submitting
from consortium.suites import sealing, store
from consortium.taskdata import fixtures
from consortium.taskdata.freezing import freeze_to_files
from consortium.taskdata.task_data import from_upload
from tests.support import bundles
from tests.support import factories as make
from tests.support.environment import real_data
from tests.support.jobs import founding_protocol
from tests.support.stand_ins.hub import read_files
from tests.support.stand_ins.tiny_models import small_model

SUITE = """
slug: arc
title: ARC
description: Real rows, few of them.
protocol: brief.yaml
reference_model: acme/reference
tasks: [arc_challenge]
peak_rates: [0.001]
"""
TEXT = """
name: fresh
title: Fresh text
description: Passages of Wikipedia.
authors: Clark et al. 2019
licence: CC-BY-SA-3.0
kind: text
prompt: "{passage}"
scoring: {metric: bits_per_byte}
schedule: one_epoch
sealed: true
"""


def test_flan_t5_is_ranked_and_then_given_a_peak_that_reuses_its_base_run(
    stack, client, tmp_path, capsys
):
    stack.add_model("acme/reference")
    stack.hub.add_model("google/flan-t5-small", read_files(small_model("google/flan-t5-small")))
    brief = founding_protocol(
        name="brief", schedules={"five_epochs": {"epochs": 1, "checkpoints": 1}}
    )
    (tmp_path / "brief.yaml").write_bytes(brief.to_bytes())
    (tmp_path / "arc.yaml").write_text(SUITE)
    caps = {"max_train": 8, "max_validation": 3, "max_test": 4}
    suite, vendor = (
        load_suite(tmp_path / "arc.yaml", data=real_data("tasks"), **caps),
        make.make_delegate(),
    )
    stack.start_worker()

    def ranked(**options):
        submission = submitting.submit(vendor, suite, "google/flan-t5-small", **options).submission
        stack.finish(submission)
        return stack.wait(submission.results.exclude(published_at=None).first)

    base, peak = ranked(), ranked(peak=True)
    assert base.runs().get() in peak.runs() and base.runs().get().attempts.count() == 1
    line = client.get(f"/api/v1/suites/{suite.slug}/leaderboard?search=flan").json()["items"]
    assert (peak.pk, peak.peak_ratio) in [(each["result_id"], each["peak_ratio"]) for each in line]
    bundle = bundles.download(client, peak, tmp_path)
    assert bundles.verify(capsys, bundle)[0] == 0
    reproduced = bundles.reproduce(stack, bundle)
    assert (reproduced.returncode, "at rate 0.001" in reproduced.stdout) == (0, True), reproduced


def test_a_sealed_text_task_leaves_nothing_on_its_worker_and_is_reproduced_once_opened(
    stack, client, tmp_path, capsys
):
    lines = real_data("tasks", "boolq", "validation.jsonl").read_text().splitlines()
    passages = list(dict.fromkeys(json.loads(line)["passage"][:150] for line in lines[:40]))
    splits = {"train": passages[:16], "validation": passages[16:20], "test": passages[20:30]}
    files = {
        f"{split}.jsonl": "\n".join(json.dumps({"passage": each}) for each in its).encode()
        for split, its in splits.items()
    }
    (tmp_path / "fresh.yaml").write_text(TEXT)
    definition = fixtures.load_task(str(tmp_path / "fresh.yaml"))
    with freeze_to_files(
        definition, from_upload(files), founding_protocol(), salt="5a17" * 8
    ) as frozen:
        task = store.store_files(frozen)
    suite = stack.make_suite([make.make_task("open", test=4), task], run_reference=True)
    worker = stack.start_worker(trusted=True)
    stack.finish()
    result = stack.wait(suite.results.first)
    assert result.scores["fresh"] > result.direct_scores["fresh"] > 0
    left = b"".join(path.read_bytes() for path in worker.home.rglob("*") if path.is_file())
    assert not any(json.dumps(each[:20]).encode()[1:-1] in left for each in splits["test"])
    assert "probability per byte" in client.get(result.get_absolute_url()).text

    own = ["evaluate", "acme/reference", "--suite", suite.slug, "--site", stack.site, "--json"]
    said = bundles.worker_command(stack, *own, "--out", tmp_path / "own").stdout
    report = json.loads(said)
    assert ("ratio" in report, report["public_ratio"], report["sealed_tasks"]) == (
        False,
        1,
        ["fresh"],
    )

    bundle = bundles.download(client, result, tmp_path)
    sealing.open_task(task)
    (opening := tmp_path / "opening.zip").write_bytes(
        client.get(f"/results/{result}/opening.zip").getvalue()
    )
    assert bundles.verify(capsys, bundle, "--opening", opening)[0] == 0
    reproduced = bundles.reproduce(stack, bundle, "--opening", opening, "--task", "fresh")
    assert reproduced.returncode == 0, reproduced.stderr
