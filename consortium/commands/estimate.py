"""Estimate a model's score on a task from a few of its items.

POOL holds earlier models' answers to every item: a row per model, a 0/1 column per item.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from consortium.console.earlier_files import move_aside
from consortium.spec.errors import Refusal
from consortium.spec.records import explain
from consortium.spec.terminal import print_columns
from consortium.stats.estimates.estimator import CAUTIONS, METHODS, Estimate, Estimator
from consortium.stats.estimates.plans import Plan
from consortium.stats.estimates.tables import read_answers
from consortium.stats.table_files import open_answers
from consortium.taskdata.readers.sheets import FileError, as_file_error, decode, read_file


def configure(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")

    select = steps.add_parser("select", help="choose the items to test")
    select.set_defaults(step=_select)
    select.add_argument("pool", type=Path, metavar="POOL", help="earlier models' answers")
    select.add_argument("--items", type=int, required=True, metavar="K", help="how many to test")
    select.add_argument("--method", choices=METHODS, default="auto", help="default: auto")
    select.add_argument(
        "--control",
        type=int,
        metavar="N",
        help="how many of the K are a random control, to check for leaked items "
        "(default: a fifth for auto, else none)",
    )
    select.add_argument("--seed", type=int, metavar="N", help="default: a fresh draw each time")
    select.add_argument("--out", type=Path, required=True, metavar="PLAN", help="a JSON file")

    predict = steps.add_parser("predict", help="estimate scores from the answers to those items")
    predict.set_defaults(step=_predict)
    predict.add_argument("pool", type=Path, metavar="POOL", help="as given to select")
    predict.add_argument("plan", type=Path, metavar="PLAN", help="as written by select")
    predict.add_argument("answers", type=Path, metavar="ANSWERS", help="new models' answers")

    for step in (select, predict):
        step.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> None:
    arguments.step(arguments)


def _select(arguments: argparse.Namespace) -> None:
    if (arguments.seed or 0) < 0:
        raise Refusal(f"The seed cannot be negative, and is {arguments.seed}.")
    pool = read_answers(open_answers(arguments.pool))
    if arguments.out.exists() and arguments.out.samefile(arguments.pool):
        raise Refusal("The plan would overwrite the pool. Give --out another file.")
    rng = np.random.default_rng(arguments.seed)
    plan = Estimator(pool, arguments.method).select(arguments.items, rng, arguments.control)
    with as_file_error(str(arguments.out), "it cannot be written ({error.strerror}).", OSError):
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        move_aside(arguments.out)
        arguments.out.write_text(json.dumps(plan.to_json(), indent=2) + "\n")
    if arguments.json:
        print(json.dumps(plan.to_json()))
    else:
        print(f"Selected {len(plan.items)} of {len(pool.items)} items into {arguments.out}.")


def _predict(arguments: argparse.Namespace) -> None:
    plan = _read_plan(arguments.plan)
    pool = read_answers(open_answers(arguments.pool))
    answers = read_answers(open_answers(arguments.answers), plan.items)
    estimates = Estimator(pool, plan.method).predict(plan, answers)
    if not arguments.json:
        _print(estimates, plan)
        return
    rows = [asdict(each) | {"extrapolated": each.extrapolated} for each in estimates]
    print(json.dumps({"estimates": rows, "method": plan.method, "items": len(plan.items)}))
    for each in estimates:
        if "leak" in each.cautions:
            print(f"{each.model}: {CAUTIONS['leak']}", file=sys.stderr)


def _read_plan(path: Path) -> Plan:
    try:
        return Plan.model_validate_json(decode(read_file(path), str(path)))
    except ValidationError as error:
        cause = f"this is not a plan from 'consortium estimate select' ({explain(error)})."
        raise FileError(str(path), cause) from error


def _print(estimates: Sequence[Estimate], plan: Plan) -> None:
    rows = [
        {
            "model": each.model,
            "estimate": f"{each.score:.3f}",
            "95% interval": f"{each.low:.3f} to {each.high:.3f}",
            "cautions": ", ".join(each.cautions),
        }
        for each in estimates
    ]
    print_columns(rows, left=("model", "cautions"))
    print(f"\nEstimated from {len(plan.items)} items by the method {plan.method}.")
    for caution, meaning in CAUTIONS.items():
        if any(caution in each.cautions for each in estimates):
            print(f"{caution}: {meaning}")
    if any(each.extrapolated for each in estimates):
        if plan.method in ("gp-irt", "disco"):
            print("There this method cannot be trusted, nor can its interval. Use auto.")
        else:
            print("There the estimate rests on the random sample, and is unbiased.")
