"""The protocol: the fine-tuning and testing that every model gets alike."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from consortium.spec.records import Record

Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Adapter(Record):
    """LoRA, fresh for each task."""

    rank: PositiveInt
    alpha: PositiveInt
    dropout: Annotated[float, Field(ge=0, lt=1)]


class Optimiser(Record):
    """AdamW, with a learning rate that falls linearly to zero after any warm-up."""

    learning_rate: PositiveFloat
    warmup_steps: Annotated[int, Field(ge=0)]
    weight_decay: NonNegativeFloat
    max_gradient_norm: PositiveFloat


class Schedule(Record):
    """How long to train. The checkpoints are spread evenly over all steps, the last at the end."""

    epochs: PositiveInt
    checkpoints: PositiveInt


class Caps(Record):
    """The most rows in each split, drawn once when a task is frozen."""

    train: PositiveInt
    validation: PositiveInt
    test: PositiveInt


class Tolerances(Record):
    """How far a repeated run may lie from the original."""

    retest: NonNegativeFloat
    retest_generation: NonNegativeFloat
    retrain_standard_errors: NonNegativeFloat


class Protocol(Record):
    name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9._-]*$", max_length=60)]
    adapter: Adapter
    optimiser: Optimiser
    batch_size: PositiveInt
    max_example_tokens: PositiveInt
    max_new_tokens: PositiveInt
    schedules: Annotated[dict[str, Schedule], Field(min_length=1)]
    caps: Caps
    validation_share: Annotated[float, Field(gt=0, lt=1)]
    seeds: Annotated[tuple[Seed, ...], Field(min_length=1)]
    precision: Literal["bfloat16", "float32"]
    tolerances: Tolerances
