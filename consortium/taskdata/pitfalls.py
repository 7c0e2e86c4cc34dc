"""Ways in which a task reads without a fault and is still not scored as its author means."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from consortium.spec.grading import Output, Scoring, comparable, grade_item
from consortium.spec.items import Item
from consortium.spec.task import NOT_STATED, Split, TaskDefinition

_ESCAPE = re.compile(r"\\[nrt]")
_WHOLE_AS_DECIMAL = re.compile(r"\s*(-?[0-9]+)\.0+\s*")
_TELLING_PUNCTUATION = re.compile(r"(?<!\w)[-.]\d|\d[+*/^.:]\d|\w[+#](?!\w)")
_LIST = re.compile(r"""\s*\[\s*["'].*["']\s*\]\s*""", re.DOTALL)
_LETTERED_LINE = re.compile(r"^[A-Z]\. (.+)$", re.MULTILINE)


class Pitfall(NamedTuple):
    """`find` gives the text that shows it in an item, if any, which the `advice` may quote."""

    items: str
    find: Callable[[Scoring, Item], str | None]
    advice: str = ""


def is_right(scoring: Scoring, item: Item, text: str) -> bool:
    """How a model that sets out to write `text` is graded: after a space, and cut at a stop."""
    written = f" {text}"
    for stop in scoring.stop:
        written = written.partition(stop)[0]
    return grade_item(scoring, item, Output(text=written))[scoring.metric]


def _first(item: Item, test: Callable[[str], object]) -> str | None:
    return next(filter(test, item.answers or ()), None)


def _unwritable(scoring: Scoring, item: Item) -> str | None:
    if item.answers and not any(is_right(scoring, item, answer) for answer in item.answers):
        return item.answers[0]
    return None


def _cut_short(scoring: Scoring, item: Item) -> str | None:
    if scoring.stop and _unwritable(scoring, item):
        unstopped = scoring.model_copy(update={"stop": ()})
        return _first(item, lambda answer: is_right(unstopped, item, answer))
    return None


def _wrong_target(scoring: Scoring, item: Item) -> str | None:
    return item.target if item.target and not is_right(scoring, item, item.target) else None


def _whole_as_decimal(scoring: Scoring, item: Item) -> str | None:
    answer = _first(item, _WHOLE_AS_DECIMAL.fullmatch)
    return None if not answer or is_right(scoring, item, answer.partition(".")[0]) else answer


def _lost_to_the_filter(scoring: Scoring, item: Item) -> str | None:
    if scoring.metric != "exact_match" or comparable(scoring, "!"):
        return None
    return _first(
        item,
        lambda answer: (
            _TELLING_PUNCTUATION.search(answer) or not comparable(scoring, answer).strip()
        ),
    )


def _outside_ascii(scoring: Scoring, item: Item) -> str | None:
    if scoring.metric != "exact_match" or scoring.answer_filter == "unicode":
        return None
    numeric = scoring.answer_filter == "flexible-extract"
    return None if numeric else _first(item, lambda answer: not answer.isascii())


def _signed(scoring: Scoring, item: Item) -> str | None:
    if (scoring.metric, scoring.answer_filter) != ("exact_match", "flexible-extract"):
        return None
    negative = (comparable(scoring, answer) for answer in item.answers or ())
    return next((answer for answer in negative if re.match(r"\s*[-−]\d", answer)), None)


def _repeated_choice(scoring: Scoring, item: Item) -> str | None:
    choices = item.choices or ()
    if choices[:2] == ("A", "B"):
        choices = tuple(_LETTERED_LINE.findall(item.prompt)[-len(choices) :])
    return next((choice for choice in choices if choices.count(choice) > 1), None)


def _bare_ending(scoring: Scoring, item: Item) -> str | None:
    return None if item.ending is None or re.search(r"\w", item.ending) else item.ending


def _list_as_text(scoring: Scoring, item: Item) -> str | None:
    return _first(item, _LIST.fullmatch)


def _with_commas(scoring: Scoring, item: Item) -> str | None:
    return _first(item, re.compile(r"\D,|\n").search)


PITFALLS = (
    Pitfall("whose own answer would be graded wrong", _unwritable),
    Pitfall(
        "whose answers cannot be written under the stop strings",
        _cut_short,
        "A stop cuts {} short. Take that stop away, or accept a spelling without it.",
    ),
    Pitfall(
        "whose `target` would be graded wrong",
        _wrong_target,
        "Training would teach {}. Make the target end in the answer, with no stop in it.",
    ),
    Pitfall(
        "whose whole number is written with decimals",
        _whole_as_decimal,
        "A model that leaves them out misses {}. Drop them, or use `metric: numeric_match`.",
    ),
    Pitfall(
        "whose answer loses its meaning with its punctuation",
        _lost_to_the_filter,
        "Other texts match {}, even an empty one if nothing is left. "
        "`answer_filter: unicode` keeps signs, decimal points and bare brackets.",
    ),
    Pitfall(
        "with an answer outside ASCII",
        _outside_ascii,
        "Another script's full stop, another space or a decomposed accent makes a model miss {}. "
        "`answer_filter: unicode` allows for them.",
    ),
    Pitfall(
        "with a negative answer",
        _signed,
        "A model that writes {} with the minus sign − is read as if it had left the sign out. "
        "`metric: numeric_match` reads it.",
    ),
    Pitfall(
        "that repeat a choice",
        _repeated_choice,
        "A model cannot tell the copies of {} apart, and only one of them counts as right.",
    ),
    Pitfall(
        "with no word after the blank",
        _bare_ending,
        "Only {} is scored there, which says little of the choice. `kind: choice` scores that.",
    ),
)
_UNDECLARED_LIST = Pitfall(
    "whose answer looks like a list",
    _list_as_text,
    "{} is taken as one answer. Say `answer_format: list` to accept each entry, or else `text`.",
)
_UNDIVIDED_LIST = Pitfall(
    "whose list of answers is one text",
    _with_commas,
    '{} is taken as one answer. Say what stands between several, as in `separator: ","`.',
)


def in_items(definition: TaskDefinition, splits: Mapping[Split, Sequence[Item]]) -> Iterator[str]:
    """A warning for each pitfall, with its count in the test split and in all."""
    pitfalls = [*PITFALLS, *_of_lists(definition, splits["test"])]
    tested, everywhere, shown = Counter[Pitfall](), Counter[Pitfall](), dict[Pitfall, str]()
    for split in sorted(splits, key=lambda split: split != "test"):
        for item in splits[split]:
            for pitfall in pitfalls:
                if (text := pitfall.find(definition.scoring, item)) is not None:
                    tested[pitfall] += split == "test"
                    everywhere[pitfall] += 1
                    shown.setdefault(pitfall, repr(text if len(text) <= 60 else f"…{text[-60:]}"))
    for pitfall in filter(shown.__contains__, pitfalls):
        warning = f"Test items {pitfall.items}: {tested[pitfall]:,} of {len(splits['test']):,}."
        if (count := everywhere[pitfall]) > tested[pitfall]:
            warning += f" In all splits: {count:,} of {sum(map(len, splits.values())):,}."
        quoted = "one such" if definition.sealed else shown[pitfall]
        yield f"{warning} {pitfall.advice.format(quoted)}".strip()


def _of_lists(definition: TaskDefinition, test: Sequence[Item]) -> list[Pitfall]:
    if definition.answer_format is None:
        return [_UNDECLARED_LIST]
    undivided = definition.answer_format == "list" and not definition.separator
    return [_UNDIVIDED_LIST] if undivided and all(len(i.answers or ()) == 1 for i in test) else []


def in_definition(definition: TaskDefinition) -> Iterator[str]:
    texts = [("A stop string", stop) for stop in definition.scoring.stop]
    texts += [("The prompt", definition.prompt), ("The target", definition.target or "")]
    texts += [("The separator", definition.separator or "")]
    for what, text in texts:
        if found := _ESCAPE.search(text):
            yield (
                f"{what} holds a backslash and the letter {found[0][1]}. For a line break or tab, "
                f'write it in double quotation marks: "{found[0]}".'
            )
    for field in ("licence", "authors"):
        if getattr(definition, field) == NOT_STATED:
            yield f"Fill in `{field}` before you propose the task: it is {NOT_STATED}."
