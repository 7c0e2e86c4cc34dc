"""The evidence and reports that `benchmarks.uploads` sends. Import it only once Django is set up.

The suite is the founding one at its full test sizes. Its outputs are made up.
"""

import io
import random
import struct
import zipfile
from functools import cache
from itertools import cycle, islice

from benchmarks.whole_suite import FULL_SIZES
from consortium.core import blobs
from consortium.results.review import publication
from consortium.runs import evidence
from consortium.runs.execution import adapter_checks, report_checks
from consortium.runs.models import Purpose, Run
from consortium.runs.submissions import completion, planning
from consortium.spec.bounded_json import MOST_VALUES
from consortium.spec.bundle import archive
from consortium.spec.bundle.evidence import INDEX, Evidence, OwnRun
from consortium.spec.grading import Output
from consortium.spec.items import write_snapshot
from consortium.spec.records import digest_of
from consortium.spec.release import PROCEDURE
from consortium.spec.report import Checkpoint, Environment, Report, job_digest
from consortium.spec.task import FrozenTask
from consortium.suites import store
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import freeze
from tests.support import factories
from tests.support.stand_ins.hub import fake_weights
from tests.support.stand_ins.simulated_workers import SimulatedWorker

MIB = 2**20
PARAMETERS, VOCABULARY = 8_030_261_248, 128_256
# The task whose reports can be the largest.
LONGEST = "nq_open"
NAN = struct.pack("<f", float("nan"))


def full_task(name, data, protocol):
    """Where the data has only part of a test split, its rows are repeated. No upload trains."""
    definition = fixtures.load_task(name)
    frozen = freeze(definition, task_data.from_folder(data / name), protocol, direct=True)
    test = list(islice(cycle(frozen.test), FULL_SIZES[name][2]))
    splits = {"train": test[:8], "validation": test[:8], "test": test}
    sizes = {split: len(items) for split, items in splits.items()}
    splits["questions"] = [item.question() for item in test]
    snapshots = {split: blobs.store(write_snapshot(rows)) for split, rows in splits.items()}
    source = frozen.task.source
    task = FrozenTask(definition=definition, source=source, snapshots=snapshots, sizes=sizes)
    return store.store_task(task, [])


def adapters_of_8b(settings):
    """What the protocol writes for Llama-3-8B's shape, each time with other random numbers."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    from workers.protocol.weights.adapter import Adapter
    from workers.selfcheck.trials.shapes import REAL_SHAPES

    architecture, shape = REAL_SHAPES["Llama-3-8B"]
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **shape))
        assert model.num_parameters() == PARAMETERS
        adapter = Adapter(model, settings, seed=0)
    parts = [part for name, part in model.named_modules() if name.endswith(("lora_A", "lora_B"))]
    while True:
        for part in parts:
            torch.nn.init.normal_(part.to_empty(device="cpu").default.weight, std=0.01)
        yield adapter.to_bytes()


def output(item, noise, tokens):
    """A written answer is the right one, drawn out to so many tokens if that is given."""
    if not item.written:
        return Output(loglikelihoods=[-noise.expovariate(0.1) for _ in item.choices])
    text = item.example()[1]
    text = "".join(islice(cycle(text), 4 * tokens)) if tokens else text[:1024]
    return Output(text=text, tokens=noise.choices(range(VOCABULARY), k=len(text) // 4))


def report(run, adapter, tokens=0):
    items, noise = evidence.tested_items(run), random.Random(run.task.name)
    machine = {"device": "A GPU", "threads": 1, "precision": "bfloat16", "platform": "Linux"}
    return Report(
        job=job_digest(planning.job_for(run)),
        direct=[output(item, noise, tokens) for item in items],
        trained=[output(item, noise, tokens) for item in items],
        curve=[Checkpoint(step=step, validation_score=step / 10) for step in range(6)],
        chosen_step=5,
        adapter=digest_of(adapter),
        environment=Environment(**machine, libraries={}, procedure=PROCEDURE),
    )


def deflated(parts):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as packed:
        for path, content in parts:
            packed.writestr(path, content)
    return file.getvalue()


def empty_objects(key, size):
    return b'{"%b":[%b{}]}' % (key.encode(), b"{}," * (size // 3 - 8))


class Uploads:
    """A released suite, an 8B model with a sound report for each task, and ways to spoil those."""

    def __init__(self, data):
        protocol = factories.make_protocol(precision="bfloat16")
        tasks = [full_task(name, data, protocol.spec) for name in FULL_SIZES]
        self.suite = factories.make_suite("full", tasks, protocol=protocol, reference_skill=None)
        self.adapters = dict(zip(FULL_SIZES, adapters_of_8b(protocol.spec.adapter), strict=False))
        self._finish_reference()
        weights = {"path": "model.safetensors", "size": 2 * PARAMETERS, "sha256": "0" * 64}
        self.model = factories.make_model(parameters=PARAMETERS, files=[weights])
        work = {"model": self.model, "protocol": protocol, "seed": 0}
        self.runs = {
            task.name: Run(task=task, questions=task.spec.snapshots.questions, **work)
            for task in tasks
        }
        self.most_tokens = protocol.spec.max_new_tokens
        self.most_bytes = report_checks.Checker(self.runs[LONGEST]).largest_report()
        self.most_weights = adapter_checks.most_weights(PARAMETERS, protocol.spec.adapter.rank)
        self.report = cache(self._report)
        self.worker = SimulatedWorker()

    def _finish_reference(self):
        runs = self.suite.submissions.get().runs.all()
        for run in runs:
            adapter = self.adapters[run.task.name]
            blobs.store(adapter)
            evidence.finish(run, report(run, adapter), factories.make_worker())
        completion.settle()
        publication.advance()
        auditor = factories.make_worker("auditor")
        for audit in Run.objects.filter(original__in=runs):
            evidence.finish(audit, evidence.report_of(audit.original), auditor)
        publication.advance()

    def lease(self):
        """The attempt that a worker's report is for. One that is refused stays open."""
        run = self.runs[LONGEST]
        if self.worker.run is None:
            planning.ensure_run(self.model, run.task, run.protocol, 0, Purpose.PANEL)
            assert self.worker.take().model == self.model
        return self.worker.lease["attempt"]

    def _report(self, name, tokens=0):
        return report(self.runs[name], self.adapters[name], tokens)

    def evidence(self, tokens=0, reports=(), adapters=(), pack=None):
        """Sound but for these files, by task. It is packed as release 0.2 did, unless by `pack`."""
        parts, runs = {}, []
        for name, run in self.runs.items():
            adapter = dict(adapters).get(name, self.adapters[name])
            named = {"adapter": digest_of(adapter)}
            content = dict(reports).get(name)
            content = content or self.report(name, tokens).model_copy(update=named).to_bytes()
            named |= {"report": digest_of(content), "task_digest": run.task.digest}
            runs.append(OwnRun(task=name, seed=0, **named))
            parts |= zip(runs[-1].files(), (content, adapter), strict=True)
        version = {"suite": self.suite.slug, "suite_digest": self.suite.digest}
        parts[INDEX] = Evidence(**version, model=self.model.spec, runs=runs).to_bytes()
        return (pack or _as_released)(parts.items())

    def padded(self, filler):
        """Answers of full length, drawn out until the report is as large as it may be."""
        sound = self.report(LONGEST, self.most_tokens)
        spare = (self.most_bytes - len(sound.to_bytes())) // (2 * len(sound.direct)) - 16
        more = "\N{GRINNING FACE}" + filler * (spare // len(Output(text=filler).to_bytes()[9:-2]))
        outputs = tuple(it.model_copy(update={"text": more + it.text}) for it in sound.direct)
        return sound.model_copy(update={"direct": outputs, "trained": outputs})

    def evidence_files(self):
        """By name, and by words of the refusal that is due."""
        last = list(self.runs)[-1]
        flawed = {last: self.adapters[last][:-4] + NAN}
        half_a_gigabyte = dict.fromkeys(self.runs, fake_weights(13 * MIB))
        half_a_gigabyte[last] = half_a_gigabyte[last][:-4] + NAN
        none = dict.fromkeys(self.runs, fake_weights(1))
        return {
            ("a million entries", "10,000 files"): lambda: deflated(
                (str(n), b"") for n in range(10**6)
            ),
            ("an adapter of 511 MiB of zeros", "trained weights"): lambda: self.evidence(
                adapters=none | {last: fake_weights(511 * MIB // 4)}, pack=deflated
            ),
            ("8 MiB of empty runs in its index", "pieces of JSON"): lambda: deflated(
                [(INDEX, empty_objects("runs", 8 * MIB)), ("padding", random.randbytes(MIB))]
            ),
            ("as many empty runs as are parsed", "faults"): lambda: deflated(
                [(INDEX, empty_objects("runs", 3 * MOST_VALUES // 2))]
            ),
            ("a report of 128 MiB of empty outputs", "is over"): lambda: self.evidence(
                reports={LONGEST: empty_objects("direct", 128 * MIB)}
            ),
            ("the largest report, of empty outputs", "more direct outputs"): lambda: self.evidence(
                reports={LONGEST: empty_objects("direct", self.most_bytes)}
            ),
            # What receiving so much costs by itself.
            ("490 MB that are no zip", "no ZIP"): lambda: bytes(493_000_000),
            ("sound up to its last number", "not finite"): lambda: self.evidence(adapters=flawed),
            ("the same, with the largest report", "not finite"): lambda: self.evidence(
                self.most_tokens, {LONGEST: self.padded('"').to_bytes()}, flawed
            ),
            ("the same, with 490 MB of adapters", "not finite"): lambda: self.evidence(
                adapters=half_a_gigabyte
            ),
            ("sound", ""): self.evidence,
            ("sound, every answer of full length", ""): lambda: self.evidence(self.most_tokens),
        }

    def report_files(self):
        """Likewise, a report and an adapter. The sound one ends the attempt, so it comes last."""
        sound, adapter = self.report(LONGEST), self.adapters[LONGEST]
        endless = b'{"direct":[{"tokens":[%b1]}]}' % (b"1," * (self.most_bytes // 2 - 20))
        return {
            ("128 MiB of empty outputs", "is over"): lambda: (
                empty_objects("direct", 128 * MIB),
                adapter,
            ),
            ("the largest, of empty outputs", "more direct outputs"): lambda: (
                empty_objects("direct", self.most_bytes),
                adapter,
            ),
            ("a curve of empty points", "faults"): lambda: (
                empty_objects("curve", 40_000),
                adapter,
            ),
            ("one output of 30 million tokens", "an output holds"): lambda: (endless, adapter),
            ("an output with a fault in each token", "faults"): lambda: (
                sound.to_bytes().replace(b'"tokens":[', b'"tokens":[' + b"-1," * 39_000, 1),
                adapter,
            ),
            ("an adapter of 511 MiB", "can hold at most"): lambda: (
                sound.to_bytes(),
                fake_weights(511 * MIB // 4),
            ),
            ("the largest, sound up to its last number", "not finite"): lambda: (
                self.padded('"').to_bytes(),
                fake_weights(self.most_weights)[:-4] + NAN,
            ),
            ("sound, every answer of full length", ""): lambda: (
                self.report(LONGEST, self.most_tokens).to_bytes(),
                adapter,
            ),
        }


def _as_released(parts):
    file = io.BytesIO()
    archive.write(file, parts)
    return file.getvalue()
