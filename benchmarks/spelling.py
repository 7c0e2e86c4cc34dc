"""What holding tokens to their text costs an honest model: in items, and in time.

First, every real row of the founding tasks is encoded by each tokenizer. The benchmark counts the
items that it cannot spell, and the choices whose tokens are not those that the harness would score.
Then the checks are timed within whole runs of the smallest model, where their share is greatest.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from consortium.spec.job import PinnedModel
from tests.support.environment import real_data
from tests.support.jobs import founding_protocol
from tests.support.stand_ins.tiny_models import small_model
from workers.evaluation.local_runs import job_for
from workers.evaluation.suite_source import from_files
from workers.protocol.startup import load_protocol
from workers.workspace import Workspace

REAL = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m-deduped")
CANNOT_SPELL_ALL = "google/flan-t5-small"
# The shortest runs with choices and with written answers.
TIMED = ("winogrande", "nq_open")
MOST_SHARE = 0.02


def unlike_the_harness(encoder, items):
    from lm_eval.api.model import TemplateLM

    harness = SimpleNamespace(backend="causal", tok_encode=encoder.tokenizer.encode)
    return sum(
        passage.tokens != [*context, *answer] or passage.scored != len(answer)
        for item in items
        for passage, pair in zip(encoder.choices(item), item.candidates(), strict=True)
        for context, answer in [TemplateLM._encode_pair(harness, *pair)]
        if not passage.truncated
    )


def count(name, folder, tasks):
    from workers.protocol.encoding import Ending
    from workers.protocol.loading import load
    from workers.protocol.testing import EncodedSplit, unspelled

    model, encoder = load(folder, "float32")
    lost, examples, unlike = {}, 0, 0
    for task in tasks:
        groups = EncodedSplit(task.test, encoder, Ending(encoder, (), 256)).groups
        lost[task.task.definition.name] = sum(bool(unspelled(group)) for group in groups)
        examples += sum(bool(unspelled(encoder.examples(item, 1024))) for item in task.train)
        if not model.config.is_encoder_decoder:
            unlike += unlike_the_harness(encoder, [each for each in task.test if each.choices])
    where = {task: items for task, items in lost.items() if items}
    print(f"{name}: cannot spell {sum(lost.values())} test items {where or ''}")
    print(f"  {examples} training items left out; {unlike} choices unlike the harness's")
    return sum(lost.values()) + examples + unlike


def share_of_a_run(task, model, folder):
    from workers.protocol import probes
    from workers.protocol.encoding import Encoder
    from workers.protocol.spelling import Spelling

    spent = 0.0

    def timed(function):
        def call(*arguments):
            nonlocal spent
            started = time.perf_counter()
            found = function(*arguments)
            spent += time.perf_counter() - started
            return found

        return call

    pinned = PinnedModel(id=REAL[-1], revision="0" * 40, files=())
    job, workspace = job_for(task.task, "train", pinned, founding_protocol(), 0), Workspace(folder)
    workspace.prepare(job, task.snapshots.__getitem__)
    checks = [(Spelling, name) for name in ("__init__", "left_out", "bytes_lost", "written")]
    # Each choice is encoded twice. Both times count, though one would be needed in any case.
    checks += [(Encoder, "_answer"), (probes, "require_causal")]
    with ExitStack() as patches:
        for owner, name in checks:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        started = time.perf_counter()
        load_protocol()(workspace, model, lambda _: None)
    whole = time.perf_counter() - started
    print(f"{job.task_name}: {spent:.2f} s of {whole:.1f} s, {spent / whole:.2%}", flush=True)
    return spent / whole


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    load_protocol()
    from tests.support.stand_ins.toy_tokenizers import FAMILIES, save_family_model

    tasks = from_files("1.0", None, real_data("tasks"), lambda _: None).tasks
    sizes = (sum(len(getattr(task, split)) for task in tasks) for split in ("test", "train"))
    print("{:,} test items and {:,} training items".format(*sizes))
    with tempfile.TemporaryDirectory() as scratch:
        folders = {name: small_model(name) for name in REAL}
        folders |= {f"toy {n}": save_family_model(Path(scratch, n), n) for n in FAMILIES}
        losses = sum(count(name, folder, tasks) for name, folder in folders.items())
        count(CANNOT_SPELL_ALL, small_model(CANNOT_SPELL_ALL), tasks)
        timed = {task.task.definition.name: task for task in tasks}
        shares = [share_of_a_run(timed[n], folders[REAL[-1]], Path(scratch, n)) for n in TIMED]
    sys.exit(bool(losses) or max(shares) > MOST_SHARE)


if __name__ == "__main__":
    main()
