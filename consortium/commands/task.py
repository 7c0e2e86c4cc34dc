"""Check a task's definition and data, or make them from a task of lm-evaluation-harness."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from consortium.spec.errors import Refusal
from consortium.spec.items import Item
from consortium.spec.task import NOT_STATED, SPLITS
from consortium.spec.terminal import print_columns, printable
from consortium.taskdata import fixtures, hub_data, task_data
from consortium.taskdata.checks import DataChecks, check_frozen, check_task
from consortium.taskdata.freezing import TooFewRows, freeze


def configure(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")

    check = steps.add_parser("check", help="run the data checks, with no server and no model")
    check.set_defaults(step=_check)
    add = check.add_argument
    add("task", metavar="TASK", help="a YAML file, or a task that ships")
    add("--data", type=Path, metavar="PATH", help="a file or a folder (default: its Hub data set)")
    add("--protocol", default="founding", metavar="NAME_OR_FILE", help="default: founding")

    bring = steps.add_parser("import", help="render a task of lm-evaluation-harness as plain rows")
    bring.set_defaults(step=_import)
    add = bring.add_argument
    add("task", metavar="HARNESS_TASK", help="its name, or its YAML file, whose code is run")
    add("--out", required=True, type=Path, metavar="DIR", help="for task.yaml and the splits")
    add("--data", type=Path, metavar="DIR", help="a file for each split, in place of the Hub's")
    add("--licence", "--license", metavar="TEXT", help="of the data")
    add("--authors", metavar="TEXT", help="whose work the data is")
    add("--metric", metavar="NAME", help="one of ours (default: its own, acc_norm before acc)")
    add("--resplit", action="store_true", help="write the rows undivided, for splits to be drawn")

    for step in (check, bring):
        step.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    arguments.step(arguments)


def _check(arguments: argparse.Namespace) -> None:
    found: dict[str, Any] = {"items": dict.fromkeys(SPLITS, 0), "warnings": []}
    try:
        definition = fixtures.load_task(arguments.task)
        path = arguments.data
        data = task_data.from_folder(path) if path else hub_data.from_hub(definition)
        try:
            frozen = freeze(definition, data, fixtures.load_protocol(arguments.protocol))
        except TooFewRows as few:
            warnings = check_task(definition, {"test": few.items}).warnings
            found["warnings"] = [*few.notes, *warnings]
            raise
        checks = check_frozen(frozen)
        found = {"items": frozen.task.sizes.to_json(), "warnings": checks.warnings}
        if not arguments.json:
            _print(checks)
    except Refusal as refusal:
        found["error"] = str(refusal)
        raise
    finally:
        if arguments.json:
            print(json.dumps(found))
        else:
            for warning in found["warnings"]:
                print(f"Warning: {printable(warning)}")


def _print(checks: DataChecks) -> None:
    print("A training example, as a model sees it:\n")
    print("\n".join(f"    {printable(line)}" for line in _in_lines(checks.examples[0])), end="\n\n")
    rows = [
        {
            "split": split.name,
            "items": f"{split.items:,}",
            "duplicates": f"{split.duplicates:,}",
            "median characters": _length(split.median_characters),
            "longest": _length(split.longest_characters),
        }
        for split in checks.splits
    ]
    print_columns(rows, left=("split",))
    scores = {"chance": checks.chance, **checks.shortcuts()}
    listed = ", ".join(f"{rule} {score:.1%}" for rule, score in scores.items())
    if checks.examples[0].choices or checks.examples[0].answers:
        print(f"\nScores without a model: {listed}.")
    if not checks.warnings:
        print("No warnings.")


def _in_lines(item: Item) -> list[str]:
    blank = "" if item.ending is None else f"___ {item.ending}"
    choices = enumerate(item.choices or ())
    return [
        *(item.prompt + blank).split("\n"),
        *(f"  {choice}{'  (right)' if at == item.label else ''}" for at, choice in choices),
        *(f"  {answer}  (accepted)" for answer in item.answers or ()),
    ]


def _import(arguments: argparse.Namespace) -> None:
    from consortium.harness.importing import import_task

    asks = sys.stdin.isatty() and not arguments.json
    imported = import_task(
        arguments.task,
        arguments.out,
        arguments.data,
        licence=arguments.licence or _ask("The data's licence", asks),
        authors=arguments.authors or _ask("Its authors", asks),
        metric=arguments.metric,
        resplit=arguments.resplit,
    )
    if arguments.json:
        print(json.dumps({"rows": imported.rows, "warnings": imported.notes}))
        return
    files = ", ".join(f"{name} ({count:,} rows)" for name, count in imported.rows.items())
    print(f"Wrote task.yaml, {files} in {arguments.out}.")
    for note in imported.notes:
        print(f"Note: {printable(note)}")
    print(f"Next: consortium task check {arguments.out / 'task.yaml'} --data {arguments.out}")


def _ask(question: str, asks: bool) -> str:
    if asks:
        print(f"{question} (leave it empty to fill it in later): ", end="", flush=True)
    return (asks and sys.stdin.readline().strip()) or NOT_STATED


def _length(characters: int | None) -> str:
    return "sealed" if characters is None else f"{characters:,}"
