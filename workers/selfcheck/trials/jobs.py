"""Small jobs on made-up items, laid out in a workspace as a worker would."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from consortium.spec.grading import Scoring
from consortium.spec.items import Item, write_snapshot
from consortium.spec.job import Job, JobData, PinnedModel
from consortium.spec.protocol import Protocol
from consortium.taskdata import fixtures
from workers.workspace import Workspace, write_atomically

WORDS = ["red", "green", "blue", "water", "light", "one", "two", "naïve", "the", "and"]


def founding_protocol(**changes: Any) -> Protocol:
    """The founding protocol in float32. A dict among the changes is merged into its section."""
    fields = fixtures.load_protocol("founding").to_json()
    for name, value in ({"precision": "float32"} | changes).items():
        fields[name] = fields[name] | value if isinstance(value, dict) else value
    return Protocol.model_validate(fields)


def made_up_items(
    count: int, *, seed: int = 0, written: bool = False, words: tuple[int, int] = (1, 14)
) -> list[Item]:
    """Items of uneven length whose right answer is always "yes", which any model can learn."""
    draw = random.Random(seed)

    def some(least: int, most: int) -> str:
        return " ".join(draw.choices(WORDS, k=draw.randint(least, most)))

    items = []
    for _ in range(count):
        prompt = f"Question: {some(*words)}\nAnswer:"
        if written:
            items.append(Item(prompt=prompt, answers=("yes",)))
            continue
        choices = [some(1, 3) for _ in range(draw.randint(2, 4))]
        label = draw.randrange(len(choices) + 1)
        choices.insert(label, "yes")
        items.append(Item(prompt=prompt, choices=tuple(choices), label=label))
    return items


def lay_out_job(
    folder: Path,
    *,
    written: bool = False,
    protocol: Protocol | None = None,
    train: Sequence[Item] = (),
    test: Sequence[Item] = (),
    **changes: Any,
) -> Workspace:
    workspace = Workspace(folder)
    train = train or made_up_items(20, seed=1, written=written)
    validation = made_up_items(12, seed=2, written=written)
    questions = [item.question() for item in test or made_up_items(10, seed=3, written=written)]
    writing = Scoring(metric="exact_match", answer_filter="remove_whitespace", stop=("\n",))
    fields = {
        "mode": "train",
        "model": PinnedModel(id="tiny/model", revision="0" * 40, files=()),
        "task_name": "made_up",
        "task_digest": "0" * 64,
        "scoring": writing if written else Scoring(metric="acc_norm"),
        "schedule": "five_epochs",
        "data": JobData(
            questions=workspace.add_snapshot(write_snapshot(questions)),
            train=workspace.add_snapshot(write_snapshot(train)),
            validation=workspace.add_snapshot(write_snapshot(validation)),
        ),
        "protocol": protocol
        or founding_protocol(optimiser={"learning_rate": 0.01}, max_new_tokens=8),
        "seed": 0,
    }
    write_atomically(workspace.job, Job.model_validate(fields | changes).to_bytes())
    return workspace
