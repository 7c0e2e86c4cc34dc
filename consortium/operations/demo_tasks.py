"""The rows of the demonstration's tasks.

They are made up, and short enough to train on in seconds on a CPU. They show how the consortium
works and say nothing about which model is better. Their definitions are in `fixtures/tasks`.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice, product

from consortium.spec.records import canonical_json, digest_of
from consortium.spec.task import Source
from consortium.taskdata.task_data import TaskData, from_upload

Row = dict[str, str]

SIZES = {"train": 96, "validation": 20, "test": 64}
SEED = 0
# Not in the suite `demo`: the full demonstration adds it by vote, sealed.
SPARE_TASK = "demo_pairs"

_KINDS = {
    "animal": """dog cat horse cow sheep goat pig rabbit mouse rat fox wolf bear lion tiger leopard
        zebra giraffe elephant monkey gorilla camel deer moose otter beaver badger squirrel whale
        dolphin shark eagle hawk owl crow sparrow pigeon penguin frog toad snake lizard turtle
        spider ant bee wasp butterfly""",
    "food": """bread cheese butter rice pasta pizza soup salad cake pie biscuit sandwich sausage
        bacon steak apple banana grape lemon mango peach pear plum cherry melon potato tomato carrot
        onion garlic cabbage lettuce spinach bean pea honey jam chocolate yoghurt cereal noodle
        pancake waffle muffin pudding stew curry toast""",
    "tool": """hammer saw drill wrench spanner screwdriver chisel axe shovel spade rake hoe pliers
        knife scissors needle ruler brush broom mop ladder clamp crowbar mallet trowel sickle scythe
        tongs tweezers razor scalpel stapler compass pump lathe grinder sander blowtorch pickaxe
        hatchet shears plough funnel sieve whisk ladle spatula corkscrew""",
    "place": """city village town harbour airport station school library museum hospital church
        temple castle palace prison factory farm market park garden forest desert beach island
        valley mountain cave canyon meadow swamp street square stadium theatre cinema hotel
        restaurant office kitchen attic cellar garage campus suburb jungle coast cemetery zoo""",
    "person": """doctor nurse teacher farmer baker butcher lawyer judge pilot sailor soldier driver
        singer dancer actor painter poet writer king queen prince uncle aunt cousin brother sister
        mother father friend neighbour student priest mayor banker plumber dentist surgeon waiter
        chef tailor miner hunter clerk captain scientist engineer tourist widow""",
}
# Words of _KINDS that are not counted, or whose plural follows no rule.
_UNCOUNTED = "sheep deer moose mouse wolf knife pliers scissors tongs tweezers shears"


def _kinds() -> Iterator[Row]:
    for kind, words in _KINDS.items():
        for word in words.split():
            yield {"word": word, "kind": kind}


def _pairs() -> Iterator[Row]:
    for animal, food in product(_KINDS["animal"].split()[:15], _KINDS["food"].split()[:15]):
        first, second = (animal, food) if len(animal + food) % 2 else (food, animal)
        yield {"first": first, "second": second, "animal": animal}


def _sequences() -> Iterator[Row]:
    for step, count in {1: 90, -1: 50, 2: 40, 5: 30, 10: 30}.items():
        for start in range(4, 4 + count):
            *shown, following = (str(abs(step) * start + step * place) for place in range(4))
            yield {"numbers": ", ".join(shown), "next": following}


def _plurals() -> Iterator[Row]:
    for row in _kinds():
        word = row["word"]
        if row["kind"] != "food" and word not in _UNCOUNTED.split():
            stem = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", word))
            yield {"word": word, "plural": f"{stem}s"}


GENERATORS: dict[str, Callable[[], Iterator[Row]]] = {
    "demo_kinds": _kinds,
    "demo_pairs": _pairs,
    "demo_plurals": _plurals,
    "demo_sequences": _sequences,
}


def files(task: str) -> dict[str, bytes]:
    """A task's data by file name: a seeded sample of its rows, none of them in two splits."""
    rows = iter(sorted(GENERATORS[task](), key=lambda row: digest_of(canonical_json([SEED, row]))))
    return {
        f"{split}.jsonl": "".join(f"{json.dumps(row)}\n" for row in islice(rows, size)).encode()
        for split, size in SIZES.items()
    }


def data(task: str) -> TaskData:
    return replace(from_upload(files(task)), source=Source(kind="generated"))
