"""Turning a model's outputs into right and wrong, as lm-evaluation-harness does."""

import math
import re
import string
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from consortium.spec.errors import Refusal
from consortium.spec.items import Item, Question
from consortium.spec.matching import last_number, unicode_form
from consortium.spec.records import Record

# Raised whenever a stored output could be graded otherwise under its task's own metric.
# Grader 1 gave a tie to the first choice, and is kept to check the results that it graded.
GRADER_VERSION = 2
BITS_A_BYTE = 8
Count = Annotated[int, Field(gt=0, lt=2**40)]

_NUMBER_LIKE = re.compile(r"-?[$0-9.,]{2,}|-?[0-9]+")
_NO_NUMBER = "[invalid]"
_ARTICLE = re.compile(r"\b(?:[Tt]he|[Aa]n?) ")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class Scoring(Record):
    """How a task's outputs are produced and judged.

    An `answer_filter` stands for the harness's filter of that name together with what the harness
    then ignores: for remove_whitespace as in NQ-Open, for flexible-extract as in GSM8K. `ignore`
    replaces what is ignored. The filter `unicode` is ours, for answers in any script.
    """

    metric: Literal["acc", "acc_norm", "exact_match", "numeric_match", "bits_per_byte"]
    answer_filter: Literal["remove_whitespace", "flexible-extract", "unicode"] | None = None
    ignore: tuple[Literal["case", "punctuation"], ...] | None = None
    stop: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _ignores_in_one_way(self) -> Self:
        if self.answer_filter == "unicode" and self.ignore is not None:
            raise ValueError("the filter unicode settles what is ignored, so leave `ignore` out")
        return self

    @property
    def written(self) -> bool:
        """Whether the model writes its answers."""
        return self.metric in ("exact_match", "numeric_match")

    @property
    def right_or_wrong(self) -> bool:
        """Whether each item is right or wrong, and the score is the share that is right."""
        return self.metric != "bits_per_byte"

    @property
    def score_name(self) -> str:
        """What its score is. Fewer bits are better, so a text's score is `2 ** -bits_per_byte`."""
        return self.metric if self.right_or_wrong else "probability_per_byte"


class Output(Record):
    """What a model gave for one item: a log-likelihood per choice, or the text that it wrote.

    A whole text has one log-likelihood. `tokens` are those that the model wrote in. An audit checks
    them; no grade depends on them.

    `unspelled` counts the bytes in which the tokens that the model was given depart from the item.
    They cost a text bits, and make any other item wrong. `gaps` counts the places inside a text
    where they lie.
    """

    loglikelihoods: tuple[float, ...] | None = None
    text: str | None = None
    tokens: tuple[NonNegativeInt, ...] | None = None
    unspelled: Count | None = None
    gaps: Count | None = None

    @property
    def spelling(self) -> tuple[int | None, int | None]:
        return self.unspelled, self.gaps


def grade_item(
    scoring: Scoring, item: Item, output: Output, version: int = GRADER_VERSION
) -> dict[str, bool]:
    """Right or wrong under the task's metric and under each metric recorded beside it."""
    if item.choices is not None:
        found = _grade_choice(item, output.loglikelihoods or (), version)
    elif output.text is not None:
        found = _grade_text(scoring, item.answers or (), output.text)
    else:
        raise Refusal("A generation item needs text as its output.")
    return dict.fromkeys(found, False) if output.unspelled else found


def _grade_choice(item: Item, values: Sequence[float], version: int) -> dict[str, bool]:
    """Where different choices tie for best, the model has chosen none."""
    choices = item.choices or ()
    if len(values) != len(choices):
        raise Refusal(f"An item with {len(choices)} choices needs as many log-likelihoods.")

    def is_right(lengths: Sequence[int]) -> bool:
        scaled = [v / n if n else -math.inf for v, n in zip(values, lengths, strict=True)]
        best = max(scaled)
        leaders = {choice for choice, value in zip(choices, scaled, strict=True) if value == best}
        return scaled.index(best) == item.label and (len(leaders) == 1 or version == 1)

    metrics = ("acc", "acc_norm", "acc_bytes")
    return {metric: is_right(choice_lengths(metric, item)) for metric in metrics}


def choice_lengths(metric: str, question: Question) -> list[int]:
    """What each choice's log-likelihood is divided by."""
    if metric == "acc":
        return [1] * len(question.choices or ())
    # Where the choices complete the prompt, the harness measures the completed prompts.
    start = "" if question.ending is None else question.prompt
    texts = [start + choice for choice in question.choices or ()]
    return [len(text.encode() if metric == "acc_bytes" else text) for text in texts]


def _grade_text(scoring: Scoring, answers: Sequence[str], text: str) -> dict[str, bool]:
    given = comparable(scoring, extract(scoring, text))
    accepted = [comparable(scoring, answer) for answer in answers]
    result = {"exact_match": given in accepted}
    if scoring.answer_filter == "flexible-extract" or scoring.metric == "numeric_match":
        number = last_number(text)
        result["numeric_match"] = number is not None and number in map(last_number, answers)
    return result


def extract(scoring: Scoring, text: str) -> str:
    """The part of a model's text that is its answer: the last number, or else all of it."""
    if scoring.answer_filter != "flexible-extract":
        return text.strip()
    numbers = _NUMBER_LIKE.findall(text)
    return numbers[-1] if numbers else _NO_NUMBER


def comparable(scoring: Scoring, answer: str) -> str:
    """An answer without what its filter ignores. The order of the steps is the harness's."""
    if scoring.ignore is not None:
        answer = answer.lower() if "case" in scoring.ignore else answer
        return answer.translate(_NO_PUNCTUATION) if "punctuation" in scoring.ignore else answer
    match scoring.answer_filter:
        case "unicode":
            return unicode_form(answer)
        case "remove_whitespace":
            return _ARTICLE.sub("", answer).lower().translate(_NO_PUNCTUATION)
        case "flexible-extract":
            final = answer.replace(",", "").replace("$", "").rpartition("#### ")[2]
            return re.sub(r"\.$", "", final).lower()
    return answer.strip()


class Grades(Record):
    """One pass over a split: each item under the task's metric, and every metric of the whole.

    Texts are not right or wrong. Each has the `bits` that the model needed for it instead, and its
    size in bytes.
    """

    correct: tuple[bool, ...]
    metrics: dict[str, float]
    bits: tuple[float, ...] | None = None
    sizes: tuple[int, ...] | None = None

    @property
    def score(self) -> float:
        if self.bits is not None:
            return 2 ** -self.metrics["bits_per_byte"]
        return sum(self.correct) / len(self.correct)

    def standard_error(self, at: float | None = None) -> float:
        """Of a score like this one, or like `at`, from the sampling of the items."""
        score = self.score if at is None else at
        if self.bits is None or self.sizes is None:
            return math.sqrt(score * (1 - score) / len(self.correct))
        rate, count = self.metrics["bits_per_byte"], len(self.bits)
        misses = [bits - rate * size for bits, size in zip(self.bits, self.sizes, strict=True)]
        of_rate = math.hypot(*misses) / sum(self.sizes) * math.sqrt(count / max(count - 1, 1))
        return score * math.log(2) * of_rate

    def encode(self) -> str:
        """A character for each item, 1 for right. For each text, `bits:bytes` and a space."""
        if self.bits is None or self.sizes is None:
            return "".join("01"[right] for right in self.correct)
        return " ".join(f"{b!r}:{size}" for b, size in zip(self.bits, self.sizes, strict=True))

    @classmethod
    def decode(cls, encoded: str) -> "Grades":
        try:
            if ":" in encoded:
                pairs = [each.partition(":") for each in encoded.split()]
                return text_grades([float(p[0]) for p in pairs], [int(p[2]) for p in pairs])
            if encoded and not encoded.strip("01"):
                return cls(correct=tuple(each == "1" for each in encoded), metrics={})
        except (ValueError, ArithmeticError):
            pass
        raise Refusal("The grades are malformed.")

    def each(self) -> list[dict[str, bool | float]]:
        """Item by item, under the names that files and routes give them."""
        if self.bits is None or self.sizes is None:
            return [{"correct": right} for right in self.correct]
        return [{"bits": b, "bytes": size} for b, size in zip(self.bits, self.sizes, strict=True)]


def grade(
    scoring: Scoring,
    items: Sequence[Item],
    outputs: Sequence[Output],
    version: int = GRADER_VERSION,
) -> Grades:
    if len(items) != len(outputs):
        raise Refusal(f"There are {len(outputs)} outputs for {len(items)} items.")
    if not scoring.right_or_wrong:
        sizes = [len(item.prompt.encode()) for item in items]
        return text_grades(list(map(_bits, outputs, sizes)), sizes)
    rows = [grade_item(scoring, *each, version) for each in zip(items, outputs, strict=True)]
    return Grades(
        correct=tuple(row[scoring.metric] for row in rows),
        metrics={name: sum(row[name] for row in rows) / len(rows) for name in rows[0]},
    )


def text_grades(bits: Sequence[float], sizes: Sequence[int]) -> Grades:
    """A ratio of sums, so a long text counts for more than a short one."""
    metrics = {"bits_per_byte": math.fsum(bits) / sum(sizes)}
    return Grades(correct=(), metrics=metrics, bits=tuple(bits), sizes=tuple(sizes))


def _bits(output: Output, size: int) -> float:
    values = output.loglikelihoods or ()
    if len(values) != 1 or not -1e12 < values[0] <= 0:
        raise Refusal("A text needs one log-likelihood as its output, which cannot be above 0.")
    return -values[0] / math.log(2) + _bits_to_mend(output, size)


def _bits_to_mend(output: Output, size: int) -> float:
    """Sending the bytes that the tokens lack, and saying where they go; or sending the whole text.

    Were their places free, a tokenizer would gain by leaving out whatever surprises its model.
    """
    gaps = min(output.gaps or 0, size // 2)
    # The logarithm of `math.comb`, which itself takes a tenth of a second for one long text.
    ways = math.lgamma(size + 1) - math.lgamma(size - gaps + 1) - math.lgamma(gaps + 1)
    places = ways / math.log(2)
    return min(BITS_A_BYTE * (output.unspelled or 0) + places, BITS_A_BYTE * size)
