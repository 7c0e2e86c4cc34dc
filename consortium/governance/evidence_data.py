"""What a task's frozen items show before any model has seen them."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean, median_low

from django.core.cache import cache
from pydantic import BaseModel, Field

from consortium.spec import grading
from consortium.spec.items import Item
from consortium.spec.task import SPLITS, Split
from consortium.suites import store
from consortium.suites.models import Task

EXAMPLES = 3
COMMONEST_ANSWERS = 8
# With fewer test items, a score's 95% interval is wider than five points either way.
FEW_TEST_ITEMS = 400
# A rule that needs no model is worth a warning once it beats chance by this much.
NOTABLE_EDGE = 0.1


class SplitChecks(BaseModel):
    name: Split
    items: int
    duplicates: int = Field(description="Items that repeat an earlier question of the split.")
    contradictions: int = Field(description="Questions that recur with a different answer.")
    also_tested: int | None = Field(description="Test items whose question is in this split too.")
    median_characters: int
    longest_characters: int


class AnswerShare(BaseModel):
    answer: str
    share: float


class DataChecks(BaseModel):
    """The examples are from the train split. All shares are of the test split."""

    examples: list[Item]
    splits: list[SplitChecks]
    balance: list[AnswerShare]
    chance: float = Field(description="The score of random guessing; 0 where models write.")
    majority: float = Field(description="The score of always giving the commonest answer.")
    longest_choice: float | None = Field(description="The score of picking the longest choice.")
    warnings: list[str]

    @property
    def guessing(self) -> float:
        """The most that can be scored without reading an item."""
        return max(self.chance, self.majority)


def data_checks(task: Task) -> DataChecks:
    def compute() -> DataChecks:
        splits = {split: store.items(task, split) for split in SPLITS}
        return check_items(task.spec.definition.scoring, splits)

    # A task never changes, so its checks never go stale.
    checks = cache.get_or_set(f"data-checks:{task.digest}", compute, timeout=None)
    assert checks
    return checks


def check_items(scoring: grading.Scoring, splits: Mapping[Split, Sequence[Item]]) -> DataChecks:
    test, train = splits["test"], splits["train"]
    tested = Counter(map(_question, test))
    balance = _balance(scoring, test)
    choices = [item.choices for item in test if item.choices]
    checks = DataChecks(
        examples=list(train[:: max(len(train) // EXAMPLES, 1)][:EXAMPLES]),
        splits=[_check_split(name, splits[name], tested) for name in SPLITS],
        balance=balance,
        chance=fmean(1 / len(each) for each in choices) if choices else 0,
        majority=max(entry.share for entry in balance),
        longest_choice=fmean(map(_longest_choice_score, test)) if choices else None,
        warnings=[],
    )
    checks.warnings = _warnings(checks, _unmatchable(scoring, test))
    return checks


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".")


def _question(item: Item) -> Hashable:
    """Blind to case, spacing, a final full stop and the order of the choices."""
    choices = frozenset(map(_plain, item.choices or ()))
    return _plain(item.prompt), choices, _plain(item.ending or "")


def _check_split(name: Split, items: Sequence[Item], tested: Counter[Hashable]) -> SplitChecks:
    answers: dict[Hashable, set[str]] = {}
    for item in items:
        answers.setdefault(_question(item), set()).add(_plain("".join(item.example())))
    lengths = [sum(map(len, item.example())) for item in items]
    return SplitChecks(
        name=name,
        items=len(items),
        duplicates=len(items) - len(answers),
        contradictions=sum(len(given) > 1 for given in answers.values()),
        also_tested=None if name == "test" else sum(tested[question] for question in answers),
        median_characters=median_low(lengths),
        longest_characters=max(lengths),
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
        lists = {item.choices or () for item in test}
        numbered = [f"Choice {number}" for number in range(1, max(map(len, lists)) + 1)]
        names = lists.pop() if len(lists) == 1 else numbered
        counts = [(name, labels[position]) for position, name in enumerate(names)]
    return [AnswerShare(answer=answer, share=count / len(test)) for answer, count in counts]


def _longest_choice_score(item: Item) -> float:
    assert item.choices and item.label is not None
    lengths = [len(choice) for choice in item.choices]
    return (lengths[item.label] == max(lengths)) / lengths.count(max(lengths))


def _unmatchable(scoring: grading.Scoring, test: Sequence[Item]) -> int:
    """Items that count as wrong even if a model writes the answer, as stop strings may cut it."""

    def written(answer: str) -> grading.Output:
        text = grading.comparable(scoring, answer)
        for stop in scoring.stop:
            text = text.partition(stop)[0]
        return grading.Output(text=text)

    return sum(
        not any(grading.marks(scoring, item, written(a))["exact_match"] for a in item.answers)
        for item in test
        if item.answers
    )


def _warnings(checks: DataChecks, unmatchable: int) -> list[str]:
    train, validation, test = checks.splits
    counts = {
        "Test items that are also trained on": train.also_tested,
        "Test items that also help to choose the checkpoint": validation.also_tested,
        "Test items that repeat another": test.duplicates,
        "Test questions that recur with a different answer": test.contradictions,
        "Test items whose own answer would be graded wrong": unmatchable,
    }
    warnings = [f"{what}: {count:,} of {test.items:,}." for what, count in counts.items() if count]
    rules = {"commonest answer": checks.majority, "longest choice": checks.longest_choice or 0}
    warnings += [
        f"Always giving the {rule} scores {score:.1%}, where chance is {checks.chance:.1%}."
        for rule, score in rules.items()
        if score > checks.chance + NOTABLE_EDGE
    ]
    if test.items < FEW_TEST_ITEMS:
        warnings.append(f"With only {test.items} test items, close models cannot be told apart.")
    return warnings
