"""Estimate, on an old suite's scale, the ratios of models that ran only the new suite.

Rows with every task are the panel. The others leave the retired tasks blank.
"""

import argparse
import json
from dataclasses import asdict
from typing import Any

from consortium.spec.errors import Refusal
from consortium.spec.terminal import print_columns
from consortium.stats import linking
from consortium.stats.table_options import add_table_options, fraction, names, opened, print_notes
from consortium.stats.tables import find_tasks, read_scores


def configure(parser: argparse.ArgumentParser) -> None:
    add_table_options(parser)
    parser.add_argument("--old", type=names, required=True, metavar="A,B", help="its tasks")
    parser.add_argument("--new", type=names, required=True, metavar="B,C", help="its tasks")
    parser.add_argument(
        "--min-panel",
        type=int,
        default=linking.MIN_PANEL,
        metavar="N",
        help="give no link with fewer models (default: %(default)s)",
    )
    parser.add_argument(
        "--max-panel",
        type=int,
        default=linking.MAX_PANEL,
        metavar="N",
        help="of more models, take so many, spread from weak to strong (default: %(default)s)",
    )
    parser.add_argument(
        "--max-error",
        type=fraction,
        default=linking.MAX_ERROR,
        help="give no link with a larger leave-one-out error (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> None:
    sheet = opened(arguments.table)
    old, new = find_tasks(sheet, arguments.old), find_tasks(sheet, arguments.new)
    retired = [task for task in old if task not in new]
    skip = arguments.skip_incomplete
    table = read_scores(sheet, retired + new, arguments.unit, retired, skip_incomplete=skip)
    panel = {
        model: row for model, row in sorted(table.scores.items()) if len(row) == len(table.tasks)
    }
    reference = table.model(arguments.reference)
    if reference not in panel:
        raise Refusal(
            f"The reference {reference!r} sets the old scale, so it needs scores for the retired "
            f"tasks too: {', '.join(retired)}."
        )

    def scale(tasks: list[str]) -> linking.Scale:
        return linking.Scale({task: panel[reference][task] for task in tasks}, arguments.floor)

    linking.check_size(len(panel), arguments.min_panel)
    models, target = list(panel), scale(old)
    ratios = target.log_ratios(target.matrix(list(panel.values()))).tolist()
    most = max(arguments.max_panel, arguments.min_panel)
    chosen = [models[place] for place in sorted(linking.spread_over_range(ratios, most))]
    rows = [panel[model] for model in chosen]
    bridge = linking.Bridge(scale(new), target, rows, rows, shared=set(old) & set(new))
    linking.check_error(bridge.error, arguments.max_error)
    link = {
        "estimates": [
            {"model": model, **asdict(linking.estimate(scores, [bridge]))}
            for model, scores in table.scores.items()
            if model not in panel
        ],
        "panel": chosen,
        "rows_with_every_task": len(panel),
        "leave_one_out_error": bridge.error,
        "method": linking.METHOD,
        "reference": reference,
    }
    print_notes(table)
    if arguments.json:
        print(json.dumps(link))
    else:
        _print(link)


def _print(link: dict[str, Any]) -> None:
    lines = [
        {
            "model": row["model"],
            "estimated ratio": f"{row['ratio']:.3f}",
            "95% interval": f"{row['low']:.3f} to {row['high']:.3f}",
            "": "outside the panel's range" if row["extrapolated"] else "",
        }
        for row in link["estimates"]
    ]
    if lines:
        print_columns(lines, left=("model", ""))
        print(f"\nThese are estimates on the old scale, where {link['reference']} is 1.")
    else:
        print("Every row has every task, so there is nothing to estimate.")
    size, complete = len(link["panel"]), link["rows_with_every_task"]
    among = f", spread over the {complete:,} that have every task" if complete > size else ""
    print(f"Panel: {size} models{among}. Leave-one-out error: {link['leave_one_out_error']:.1%}.")
