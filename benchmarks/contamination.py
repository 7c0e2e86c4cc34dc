"""How often the contamination signal speaks: of models as published, and of planted leaks.

Each model of the harmony tables is judged against all the others, on the founding tasks. A leak of
a share of one task's test items makes the model right on those, untrained and trained alike.
"""

import argparse
from pathlib import Path

from consortium.spec import fixtures
from consortium.spec.sheets import open_sheet
from consortium.stats.contamination import surprises
from consortium.stats.tables import read_scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="the folder of harmony_direct.csv")
    folder, tasks = parser.parse_args().scores, fixtures.load_suite("1.0").tasks
    trained, direct = (
        read_scores(open_sheet(folder / f"harmony_{kind}.csv"), tasks).scores
        for kind in ("trained", "direct")
    )
    for share in (0, 0.25, 0.5, 0.75):
        flagged = []
        for model in trained:
            others = [(trained[other], direct[other]) for other in trained if other != model]
            for task in tasks:
                after, before = (
                    {**scores, task: share + (1 - share) * scores[task]}
                    for scores in (trained[model], direct[model])
                )
                if any(each.task == task for each in surprises(after, before, others) or ()):
                    flagged.append(f"{model} on {task}")
        pairs = len(trained) * len(tasks)
        print(
            f"{share:4.0%} leaked: {len(flagged)} of {pairs} flagged ({len(flagged) / pairs:.1%})"
        )


if __name__ == "__main__":
    main()
