"""What a task's frozen items show before any model has seen them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, median_low

from pydantic import BaseModel, Field

from consortium.spec import grading
from consortium.spec.items import Item, fingerprint, plain
from consortium.spec.task import SPLITS, Split, TaskDefinition
from consortium.taskdata import pitfalls
from consortium.taskdata.freezing import Frozen

EXAMPLES = 3
COMMONEST_ANSWERS = 8
# With fewer test items, a score's 95% interval is wider than five points either way.
FEW_TEST_ITEMS = 400
FEW_TEXTS, MOST_OF_ONE_TEXT = 50, 0.1
# A rule that needs no model is worth a warning once it beats chance by this much.
NOTABLE_EDGE = 0.1


class SplitChecks(BaseModel):
    name: Split
    items: int
    duplicates: int = Field(description="Items that repeat an earlier question of the split.")
    contradictions: int = Field(description="Questions that recur with a different answer.")
    also_tested: int | None = Field(description="Test items whose question is in this split too.")
    median_characters: int | None = Field(description="Null for a sealed test split.")
    longest_characters: int | None = Field(description="Null for a sealed test split.")


class AnswerShare(BaseModel):
    answer: str
    share: float


class DataChecks(BaseModel):
    """The examples are from the train split. All shares are of the test split.

    Those of a sealed task are totals: they have no balance, and give no item's text or length. A
    text task has no answers, so its balance is empty and guessing scores nothing.
    """

    examples: list[Item]
    splits: list[SplitChecks]
    balance: list[AnswerShare]
    chance: float = Field(description="The score of random guessing; 0 where models write.")
    majority: float = Field(description="The score of always giving the commonest answer.")
    longest_choice: float | None = Field(description="The score of picking the longest choice.")
    nothing: float | None = Field(default=None, description="The score of writing nothing.")
    warnings: list[str]

    @property
    def guessing(self) -> float:
        """The most that can be scored without reading an item."""
        return max(self.chance, self.majority, self.nothing or 0)

    def shortcuts(self) -> dict[str, float]:
        rules = {
            "always giving the commonest answer": self.majority,
            "always giving the longest choice": self.longest_choice,
            "writing nothing": self.nothing,
        }
        return {rule: score for rule, score in rules.items() if score is not None}


def check_frozen(frozen: Frozen) -> DataChecks:
    """Its warnings begin with what freezing had to say of the files."""
    checks = check_task(frozen.task.definition, {split: getattr(frozen, split) for split in SPLITS})
    checks.warnings[:0] = frozen.notes
    return checks


def check_task(definition: TaskDefinition, splits: Mapping[Split, Sequence[Item]]) -> DataChecks:
    """A task that is only tested has no other split to check."""
    scoring, test, train = definition.scoring, splits["test"], splits.get("train", ())
    tested = Counter(map(Item.fingerprint, test))
    balance = _balance(scoring, test) if scoring.right_or_wrong else []
    commonest = max((answer.share for answer in balance), default=0)
    sealed = bool(definition.sealed)
    choices = [len(item.choices) for item in test if item.choices]
    silent = (pitfalls.is_right(scoring, item, "") for item in test)
    checks = DataChecks(
        examples=list(train[:: max(len(train) // EXAMPLES, 1)][:EXAMPLES]),
        splits=[
            _check_split(name, splits[name], tested, sealed and name == "test")
            for name in SPLITS
            if splits.get(name)
        ],
        balance=[] if sealed else balance,
        chance=fmean(1 / count for count in choices) if choices else 0,
        majority=_commonest_choice_score(test) if choices else commonest,
        longest_choice=fmean(map(_longest_choice_score, test)) if choices else None,
        nothing=fmean(silent) if scoring.written else None,
        warnings=[*pitfalls.in_definition(definition), *pitfalls.in_items(definition, splits)],
    )
    checks.warnings += _warnings(checks)
    checks.warnings += _too_little(scoring, test, sealed)
    return checks


def _check_split(
    name: Split, items: Sequence[Item], tested: Counter[bytes], sealed: bool
) -> SplitChecks:
    answers: dict[bytes, set[bytes]] = {}
    lengths = []
    for item in items:
        example = "".join(item.example())
        answers.setdefault(item.fingerprint(), set()).add(fingerprint(plain(example)))
        lengths.append(len(example))
    return SplitChecks(
        name=name,
        items=len(items),
        duplicates=len(items) - len(answers),
        contradictions=sum(len(given) > 1 for given in answers.values()),
        also_tested=None if name == "test" else sum(tested[question] for question in answers),
        median_characters=None if sealed else median_low(lengths),
        longest_characters=None if sealed else max(lengths),
    )


def _balance(scoring: grading.Scoring, test: Sequence[Item]) -> list[AnswerShare]:
    """How often each choice is right, or the commonest of the answers that are written."""
    if test[0].choices is None:
        written = Counter(
            answer
            for item in test
            for answer in sorted({grading.comparable(scoring, a) for a in item.answers or ()})
        )
        counts = written.most_common(COMMONEST_ANSWERS)
    else:
        labels = Counter(item.label for item in test)
        names = test[0].choices
        if any(item.choices != names for item in test):
            most = max(len(item.choices or ()) for item in test)
            names = tuple(f"Choice {number}" for number in range(1, most + 1))
        counts = [(name, labels[position]) for position, name in enumerate(names)]
    return [AnswerShare(answer=answer, share=count / len(test)) for answer, count in counts]


def _longest_choice_score(item: Item) -> float:
    assert item.choices and item.label is not None
    lengths = [len(choice) for choice in item.choices]
    return (lengths[item.label] == max(lengths)) / lengths.count(max(lengths))


def _commonest_choice_score(test: Sequence[Item]) -> float:
    """By its text, or its letter where they are lettered. No model sees a choice's position."""
    right = Counter(fingerprint((item.choices or ())[item.label or 0]) for item in test)
    return max(right.values()) / len(test)


def _warnings(checks: DataChecks) -> list[str]:
    test, shared = checks.splits[-1], {split.name: split.also_tested for split in checks.splits}
    counts = {
        "Test items that are also trained on": shared.get("train"),
        "Test items that also help to choose the checkpoint": shared.get("validation"),
        "Test items that repeat another": test.duplicates,
        "Test questions that recur with a different answer": test.contradictions,
    }
    warnings = [f"{what}: {count:,} of {test.items:,}." for what, count in counts.items() if count]
    warnings += [
        f"{rule.capitalize()} scores {score:.1%}, where chance is {checks.chance:.1%}."
        for rule, score in checks.shortcuts().items()
        if score > checks.chance + NOTABLE_EDGE
    ]
    return warnings


def _too_little(scoring: grading.Scoring, test: Sequence[Item], sealed: bool) -> Iterator[str]:
    if scoring.right_or_wrong:
        if len(test) < FEW_TEST_ITEMS:
            yield f"With only {len(test)} test items, close models cannot be told apart."
        return
    # Intervals come from drawing whole texts, so both their number and their sizes matter.
    sizes = [len(item.prompt.encode()) for item in test]
    if len(sizes) < FEW_TEXTS:
        yield f"With only {len(sizes)} test texts, intervals are rough. Split long ones."
    elif (share := max(sizes) / sum(sizes)) > MOST_OF_ONE_TEXT:
        part = f"over {MOST_OF_ONE_TEXT:.0%}" if sealed else f"{share:.0%}"
        yield f"One text is {part} of the test split, and so of the score."
