"""lm-evaluation-harness's own tasks, on local rows, as the oracle for prompts and grades."""

import json
from pathlib import Path

from tests.support.environment import real_data

_CONFIGS = {
    "arc_challenge": "arc/arc_challenge.yaml",
    "arc_easy": "arc/arc_easy.yaml",
    "commonsense_qa": "commonsense_qa/default.yaml",
    "gsm8k": "gsm8k/gsm8k.yaml",
    "hellaswag": "hellaswag/hellaswag.yaml",
    "medmcqa": "medmcqa/medmcqa.yaml",
    "nq_open": "nq_open/nq_open.yaml",
    "piqa": "piqa/piqa.yaml",
    "social_iqa": "siqa/siqa.yaml",
    "winogrande": "winogrande/default.yaml",
}
HARNESS_TASKS = tuple(_CONFIGS)
_CONFIGS |= {"boolq": "super_glue/boolq/default.yaml", "mathqa": "mathqa/mathqa.yaml"}


def tested_rows(name):
    """The real rows of the split on which a task is tested."""
    folder = real_data("tasks", name)
    path = folder / ("test.jsonl" if (folder / "test.jsonl").exists() else "validation.jsonl")
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def harness_config(name):
    import lm_eval
    from lm_eval.tasks._yaml_loader import load_yaml

    return load_yaml(Path(lm_eval.__file__).parent / "tasks" / _CONFIGS[name])


def harness_task(name, rows):
    """The harness's zero-shot task, with `rows` as every split."""
    import datasets
    from lm_eval.api.task import ConfigurableTask

    data = datasets.Dataset.from_list(rows)
    splits = datasets.DatasetDict(train=data, validation=data, test=data)
    changes = {"num_fewshot": 0, "custom_dataset": lambda **_: splits}
    return ConfigurableTask(config=harness_config(name) | changes)
