"""The proof of the packed path on real models and the founding tasks' real rows.

It must take each model as it is, and refuse each with an error planted in its mask, its window or
its positions.
"""

import argparse
import logging
from contextlib import ExitStack
from typing import Any

from tests.support.environment import real_data
from tests.support.stand_ins.tiny_models import small_model
from workers.evaluation.suite_source import from_files
from workers.protocol.startup import load_protocol

MODELS = (
    "EleutherAI/pythia-70m-deduped",
    "distilbert/distilgpt2",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=MODELS)
    folders = {name: small_model(name) for name in parser.parse_args().models}
    suite = from_files("1.0", None, real_data("tasks"), lambda _: None)
    load_protocol()
    logging.disable(logging.WARNING)
    from tests.support.planted_errors import PLANTED, planted
    from workers.protocol.encoding import Ending
    from workers.protocol.fast.proof import choose_engine
    from workers.protocol.loading import load
    from workers.protocol.testing import EncodedSplit

    def prove(model: Any, encoder: Any, longest: int, writes: bool) -> str:
        with ExitStack() as undo:
            return choose_engine(model, encoder, longest, writes, undo)[1]

    for name, folder in folders.items():
        _, encoder = load(folder, "float32")
        reaches = {}
        for frozen in suite.tasks:
            ending = Ending(encoder, (), suite.protocol.max_new_tokens)
            split = EncodedSplit([*frozen.validation, *frozen.test], encoder, ending)
            most = suite.protocol.max_example_tokens
            texts = [encoder.example(item, most) for item in frozen.train]
            texts += [passage for group in split.groups for passage in group]
            longest = max(len(text.tokens) for text in texts) + ending.most * split.written
            reaches[frozen.task.definition.name] = longest, split.written
        for precision in ("float32", "bfloat16"):
            model, encoder = load(folder, precision)
            for task, reach in reaches.items():
                print(f"{name} {precision} {task} ({reach[0]}): {prove(model, encoder, *reach)}")
            for error in PLANTED:
                with planted(error, window=reaches["piqa"][0] - 20):
                    path = prove(model, encoder, *reaches["piqa"])
                print(f"{name} {precision} with a wrong {error}: {path}", flush=True)


if __name__ == "__main__":
    main()
