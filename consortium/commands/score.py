"""Rank the models of a table by the geometric mean of their scores over a reference model's."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from consortium.commands.score_tables import add_table_options, names, print_columns, print_notes
from consortium.spec.sheets import open_sheet
from consortium.stats import agreement, bootstrap, ratios
from consortium.stats.arrays import as_matrix
from consortium.stats.ranking import rank_ranges
from consortium.stats.ratios import Scores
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


def run(arguments: argparse.Namespace) -> int:
    table = read_scores(open_sheet(arguments.table), arguments.tasks, arguments.unit)
    errors = read_errors(open_sheet(arguments.errors), table) if arguments.errors else None
    board = _board(table, table.model(arguments.reference), errors, arguments.floor)
    print_notes(table)
    if arguments.json:
        print(json.dumps(board))
    else:
        _print(board)
    return 0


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
        replicates = [
            bootstrap.replicates_from_errors(model, scores, errors[model], unit, floor)
            for model, scores in table.scores.items()
        ]
        intervals = list(map(bootstrap.interval, replicates, values))
        columns["low"] = [interval.low for interval in intervals]
        columns["high"] = [interval.high for interval in intervals]
        columns["rank_range"] = rank_ranges(values, replicates)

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
    }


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
        line["95% interval"] = f"{row['low']:.3f} to {row['high']:.3f}"
        line["plausible ranks"] = "{} to {}".format(*row["rank_range"])
    outlier = row["without_outlier"]
    return line | {
        "PC1": "-" if row["pc1"] is None else f"{row['pc1']:.2f}",
        "average": "-" if row["average"] is None else f"{row['average']:.3f}",
        "without its outlier": f"{outlier['ratio']:.4f} ({outlier['task']})" if outlier else "-",
    }
