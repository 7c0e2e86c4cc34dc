"""Split a toy of every architecture over two and four ranks on gloo, and compare with one process.

Each is trained for a few steps with the adapter's dropout on, and then scores and writes. The gap
is the largest in a loss or a log-likelihood, and the share that of the layers' weights on a rank.
A Hub id in place of an architecture tries a real model.
"""

import argparse
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.support.shrinking import build
from consortium.spec.hub.architectures import WRAPPERS, model_types
from workers.evaluation.model_source import find_model
from workers.protocol.startup import load_protocol

TOLERANCE = 1e-4


def judge(alone: Any, shares: list[Any]) -> tuple[str, str]:
    if isinstance(first := shares[0], str):
        return "unsplit", first
    gap, share = first.gap(alone), max(each.weights for each in shares) / alone.weights
    same = gap <= TOLERANCE and (first.texts, first.path) == (alone.texts, alone.path)
    remark = f"gap {gap:.0e}, share {share:.0%}, {first.path}, {first.splitting.partition(':')[0]}"
    return "same" if same else "DIFFERENT", remark


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=[*model_types()["causal"], *WRAPPERS])
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    load_protocol()
    from tests.support.split_models import ranks, work

    tally: Counter[tuple[int, str]] = Counter()
    for name in arguments.architectures:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                folder = find_model(name)[1] if "/" in name else Path(scratch)
                if "/" not in name:
                    build(name, folder)
            except Exception:
                continue
            alone = None
            for count in arguments.ranks:
                try:
                    with ranks(count) as on_every_rank:
                        shares = on_every_rank(work, folder)
                    alone = alone or (None if isinstance(shares[0], str) else work(folder))
                    outcome, remark = judge(alone, shares)
                except Exception as error:
                    outcome, remark = "FAILED", repr(error)[:200]
                tally[count, outcome] += 1
                print(f"{name:24} {count} {outcome:9} {remark}", flush=True)
                if "no plan" in remark:
                    break
    print(dict(sorted(tally.items())))


if __name__ == "__main__":
    main()
