"""How often the two contamination signals speak: of models as published, and of planted leaks.

Each model of the harmony tables is judged against all the others, on the founding tasks. A leak of
a share of one task's test items makes the model right on those, untrained and trained alike.
For the sealed signal each task in turn is sealed, and the leak is of all the others.
"""

import argparse
from collections.abc import Collection
from pathlib import Path

from consortium.stats.contamination import sealed_shortfalls, surprises
from consortium.stats.ratios import Scores
from consortium.stats.table_files import open_scores
from consortium.stats.tables import read_scores
from consortium.taskdata import fixtures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, help="the folder of harmony_direct.csv")
    folder, tasks = parser.parse_args().scores, fixtures.load_suite("1.0").tasks
    trained, direct = (
        read_scores(open_scores(folder / f"harmony_{kind}.csv"), tasks).scores
        for kind in ("trained", "direct")
    )

    def leaked(scores: Scores, which: Collection[str], share: float) -> Scores:
        return {t: share + (1 - share) * s if t in which else s for t, s in scores.items()}

    def surprising(model: str, task: str, share: float) -> bool:
        others = [(trained[other], direct[other]) for other in trained if other != model]
        own = (leaked(table[model], [task], share) for table in (trained, direct))
        return any(each.task == task for each in surprises(*own, others) or ())

    def falls_short(model: str, task: str, share: float) -> bool:
        others = [trained[other] for other in trained if other != model]
        own = leaked(trained[model], set(tasks) - {task}, share)
        return bool(sealed_shortfalls(own, others, [task]))

    pairs = [(model, task) for model in trained for task in tasks]
    for name, speaks in {"direct": surprising, "sealed": falls_short}.items():
        for share in (0, 0.25, 0.5, 0.75):
            count = sum(speaks(*pair, share) for pair in pairs)
            print(
                f"{name}, {share:3.0%} leaked: {count} of {len(pairs)} ({count / len(pairs):.1%})"
            )


if __name__ == "__main__":
    main()
