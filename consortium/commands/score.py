"""Rank the models of a table by the geometric mean of their scores over a reference model's."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from consortium.spec.terminal import print_columns
from consortium.stats import agreement, bootstrap, ratios
from consortium.stats.arrays import as_matrix
from consortium.stats.ranking import rank_ranges
from consortium.stats.ratios import Scores
from consortium.stats.table_options import add_table_options, names, opened, print_notes
from consortium.stats.tables import ScoreTable, read_errors, read_scores


def configure(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("--tasks", type=names, metavar="A,B", help="default: every column")
    parser.add_argument(
        "--errors",
        type=Path,
        metavar="TABLE",
        help="the scores' standard errors, in the same layout and unit; gives intervals",
    )


def run(arguments: argparse.Namespace) -> None:
    sheet, skip = opened(arguments.table), arguments.skip_incomplete
    table = read_scores(sheet, arguments.tasks, arguments.unit, skip_incomplete=skip)
    errors = read_errors(opened(arguments.errors), table) if arguments.errors else table.errors
    board = _board(table, table.model(arguments.reference), errors, arguments.floor)
    print_notes(table)
    if arguments.json:
        print(json.dumps(board))
    else:
        _print(board)


def _board(
    table: ScoreTable, reference: str, errors: dict[str, Scores] | None, floor: float
) -> dict[str, Any]:
    unit = table.scores[reference]
    matrix = as_matrix(table.scores.values(), table.tasks)
    values = [ratios.ratio(scores, unit, floor) for scores in table.scores.values()]
    outliers = [ratios.without_outlier(scores, unit, floor) for scores in table.scores.values()]
    absent = [None] * len(values)
    columns: dict[str, Any] = {
        "model": table.scores,
        "ratio": values,
        "rank": ratios.ranks(values),
        "pc1": agreement.first_component(matrix) or absent,
        "average": agreement.normalised_average(matrix) or absent,
        "without_outlier": [outlier and asdict(outlier) for outlier in outliers],
        "floored": [ratios.floored_tasks(scores, floor) for scores in table.scores.values()],
    }
    if errors:
        by_model = dict(zip(table.scores, values, strict=True))
        columns |= _intervals(table, by_model, errors, unit, floor)

    models = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    agreed = agreement.agreement(matrix)
    shares = agreement.spread_shares(matrix, floor)
    return {
        "models": sorted(models, key=lambda row: (row["rank"], row["model"])),
        "mean_kendall_tau": agreed and agreed.mean_tau,
        "pc1_explained": agreed and agreed.explained[0],
        "spread_shares": shares and dict(zip(table.tasks, shares, strict=True)),
        "ceiling": ratios.ceiling(unit, floor),
        "reference": reference,
        "tasks": table.tasks,
        "floor": floor,
        "unranked": [{"model": model, "lacks": tasks} for model, tasks in table.gaps.items()],
    }


def _intervals(
    table: ScoreTable, values: Scores, errors: dict[str, Scores], unit: Scores, floor: float
) -> dict[str, Any]:
    """A model with no errors has no interval, and then nobody has a range of ranks."""
    replicates = {
        model: bootstrap.replicates_from_errors(model, table.scores[model], row, unit, floor)
        for model, row in errors.items()
    }
    found = {model: bootstrap.interval(each, values[model]) for model, each in replicates.items()}
    columns: dict[str, Any] = {
        end: [getattr(found.get(model), end, None) for model in values] for end in ("low", "high")
    }
    if len(found) == len(values):
        columns["rank_range"] = rank_ranges(list(values.values()), [replicates[m] for m in values])
    return columns


def _print(board: dict[str, Any]) -> None:
    print_columns([_line(row) for row in board["models"]], left=("model", "without its outlier"))
    print(
        f"\nTasks: {', '.join(board['tasks'])}."
        f"\n{board['reference']} is 1. A perfect model would reach {board['ceiling']:.2f}."
    )
    if any(row["floored"] for row in board["models"]):
        print(f"* has a score under the floor, which counts as {board['floor']:g}.")
    if board["mean_kendall_tau"] is None:
        print("Agreement between tasks: not enough data.")
    else:
        print(
            f"Agreement between tasks: mean Kendall tau {board['mean_kendall_tau']:.4f}; "
            f"PC1 explains {board['pc1_explained']:.2%} of the variance."
        )


def _line(row: dict[str, Any]) -> dict[str, str]:
    line = {
        "rank": str(row["rank"]),
        "model": row["model"] + (" *" if row["floored"] else ""),
        "ratio": f"{row['ratio']:.4f}",
    }
    if "low" in row:
        line["95% interval"] = f"{row['low']:.3f} to {row['high']:.3f}" if row["low"] else "-"
    if "rank_range" in row:
        line["plausible ranks"] = "{} to {}".format(*row["rank_range"])
    outlier = row["without_outlier"]
    return line | {
        "PC1": "-" if row["pc1"] is None else f"{row['pc1']:.2f}",
        "average": "-" if row["average"] is None else f"{row['average']:.3f}",
        "without its outlier": f"{outlier['ratio']:.4f} ({outlier['task']})" if outlier else "-",
    }
