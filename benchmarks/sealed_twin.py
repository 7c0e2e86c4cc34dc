"""What training on a public task's test items gains there, and on a sealed twin of that task.

The twins are two stretches of ARC-Challenge's test split. The cheat is the same model with all its
weights trained on the first. Both then get the protocol on each twin. The signal compares each
with real models' scores on two stretches as long.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from statistics import mean

from consortium.spec.grading import grade
from consortium.spec.items import Item
from consortium.stats.contamination import sealed_shortfalls
from consortium.taskdata import fixtures, task_data
from consortium.taskdata.freezing import Frozen, freeze
from tests.support.environment import real_data
from tests.support.jobs import founding_protocol
from workers.evaluation import local_runs
from workers.evaluation.model_source import find_model
from workers.protocol.startup import load_protocol

PROTOCOL = founding_protocol(schedules={"five_epochs": {"epochs": 1, "checkpoints": 1}})


def twins(count: int) -> dict[str, Frozen]:
    folder = real_data("tasks", "arc_challenge")
    files = {path.name: path.read_bytes() for path in folder.glob("*.jsonl")}
    rows, made = files["test.jsonl"].splitlines(keepends=True), {}
    for name, start in (("public", 0), ("sealed", count)):
        data = task_data.from_upload(files | {"test.jsonl": b"".join(rows[start : start + count])})
        task = fixtures.load_task("arc_challenge")
        made[name] = freeze(task, data, PROTOCOL, max_train=64, max_validation=32)
    return made


def memorise(model: Path, items: tuple[Item, ...], epochs: int, out: Path) -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    torch.manual_seed(0)
    tokenizer, weights = (
        AutoTokenizer.from_pretrained(model),
        AutoModelForCausalLM.from_pretrained(model),
    )
    tokenizer.save_pretrained(out)
    tokenizer.pad_token = tokenizer.eos_token
    texts = sorted(("".join(item.example()) for item in items), key=len)
    optimiser = torch.optim.AdamW(weights.parameters(), lr=2e-4)
    for start in list(range(0, len(texts), 8)) * epochs:
        batch = tokenizer(texts[start : start + 8], padding=True, return_tensors="pt")
        labels = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
        weights(**batch, labels=labels).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    weights.save_pretrained(out)


def peers(count: int) -> list[dict[str, float]]:
    with real_data("items", "arc_challenge.csv").open() as file:
        marks = [list(map(float, row[1 : 1 + 2 * count])) for row in list(csv.reader(file))[1:]]
    return [{"public": mean(row[:count]), "sealed": mean(row[count:])} for row in marks]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="distilbert/distilgpt2")
    parser.add_argument("--items", type=int, default=200, help="in each twin")
    parser.add_argument("--epochs", type=int, default=4, help="of the cheat")
    arguments = parser.parse_args()
    tasks, honest = twins(arguments.items), find_model(arguments.model)[1]
    run_job = load_protocol()
    with tempfile.TemporaryDirectory() as scratch:
        cheat = Path(scratch, "cheat")
        memorise(honest, tasks["public"].test, arguments.epochs, cheat)
        for name, folder in {"honest": honest, "cheat": cheat}.items():
            pinned = find_model(str(folder))[0]
            jobs = [
                (t, local_runs.job_for(t.task, "train", pinned, PROTOCOL, 0))
                for t in tasks.values()
            ]
            here = local_runs.in_this_process(run_job)
            done = local_runs.run_all(here, jobs, folder, Path(scratch, "runs"))
            scores = {
                twin: grade(each.job.scoring, each.frozen.test, each.report.trained or ()).score
                for twin, each in zip(tasks, done, strict=True)
            }
            print(
                name,
                scores,
                sealed_shortfalls(scores, peers(arguments.items), ["sealed"]),
                flush=True,
            )


if __name__ == "__main__":
    main()
