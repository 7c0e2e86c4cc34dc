"""Fine-tuning, one step at a time.

A step's examples, learning rate and dropout follow from the seed and the step's number alone. So a
run that resumes needs only the adapter and the optimiser's state to go on as if it never stopped.
"""

import logging
import math
import random
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import safetensors.torch
import torch

from consortium.spec.errors import Refusal
from consortium.spec.protocol import Optimiser, Protocol, Schedule
from workers.protocol.budget import (
    batches,
    release_memory,
    shortages,
    starting_budget,
    within_memory,
)
from workers.protocol.checkpoint import RunState
from workers.protocol.encoding import Passage
from workers.protocol.engine import Engine, require_finite
from workers.protocol.faults import is_out_of_memory, require_recoverable
from workers.protocol.ranks import shards
from workers.protocol.switches import MOST_SHORTAGES

log = logging.getLogger(__name__)


def plan_steps(examples: int, batch_size: int, epochs: int, seed: int) -> list[list[int]]:
    """The examples of each step. Every epoch has an order of its own, the same for every model."""
    steps = []
    for epoch in range(epochs):
        # Python promises the same `random()` in every release, which it does not for `shuffle`.
        draw = random.Random(f"order {seed} {epoch}").random
        order = sorted(range(examples), key=lambda _: draw())
        steps += [order[start : start + batch_size] for start in range(0, examples, batch_size)]
    return steps


def checkpoint_steps(steps: int, schedule: Schedule) -> list[int]:
    count = schedule.checkpoints
    return sorted({math.ceil(steps * index / count) for index in range(1, count + 1)})


def learning_rate(settings: Optimiser, done: int, steps: int) -> float:
    if done < settings.warmup_steps:
        return settings.learning_rate * done / settings.warmup_steps
    return settings.learning_rate * (steps - done) / (steps - settings.warmup_steps)


class Training:
    def __init__(
        self,
        engine: Engine,
        parameters: Sequence[torch.Tensor],
        protocol: Protocol,
        steps: int,
        seed: int,
    ) -> None:
        self.engine = engine
        engine.adapted(parameters)
        self.parameters = parameters
        self.settings = protocol.optimiser
        self.steps = steps
        self.seed = seed
        self.optimiser = torch.optim.AdamW(
            parameters, weight_decay=self.settings.weight_decay, fused=True
        )
        self.budget = starting_budget(engine.model.device)
        self._unread: list[torch.Tensor] = []
        self._partial = shards.partial_parameters(engine.model)
        if shortages() == MOST_SHORTAGES and engine.model.supports_gradient_checkpointing:
            engine.model.activation_checkpointing_enable()

    def step(self, done: int, examples: Sequence[Passage]) -> float:
        """Take the step that follows `done` earlier ones, and give its loss."""
        self.begin_step(done, examples)
        return self.losses()[-1]

    def begin_step(self, done: int, examples: Sequence[Passage]) -> None:
        """The same without waiting for the device, which works while the next step is prepared."""
        if not self.engine.model.training:
            self.engine.model.train()
        loss = self._gradients_within_memory(done, examples)
        shards.sum_gradients(self._partial)
        norm = torch.nn.utils.clip_grad_norm_(
            self.parameters, self.settings.max_gradient_norm, foreach=True
        )
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate(self.settings, done, self.steps)
        self.optimiser.step()
        self._unread.append(torch.stack([loss, norm.to(loss.device)]))

    def is_sound(self) -> bool:
        """Whether `losses` would find nothing wrong."""
        return not self._unread or bool(torch.stack(self._unread).isfinite().all())

    def losses(self) -> list[float]:
        """Of the steps since this was last asked, once they are done and known to be sound."""
        if not self._unread:
            return []
        losses, norms = torch.stack(self._unread).cpu().T
        self._unread.clear()
        require_finite(losses, "training loss")
        require_finite(norms, "gradient")
        return losses.tolist()

    def _gradients_within_memory(self, done: int, examples: Sequence[Passage]) -> torch.Tensor:
        """Short of memory, split the step further; at one example a time, recompute activations."""
        work = partial(self._gradients, done, examples)
        longest = max(self.engine.size([example]) for example in examples)
        model = self.engine.model
        try:
            loss, self.budget = within_memory(work, self.budget, longest)
            return loss
        except (RuntimeError, MemoryError) as error:
            spent = model.is_activation_checkpointing or not model.supports_gradient_checkpointing
            if spent or not is_out_of_memory(error):
                raise
            require_recoverable(error)
        log.warning("Out of memory on one example; going on with gradient checkpointing.")
        release_memory()
        model.activation_checkpointing_enable()
        return self._gradients_within_memory(done, examples)

    def _gradients(self, done: int, examples: Sequence[Passage], budget: int) -> torch.Tensor:
        """The loss is the mean over all the step's tokens, however the step is split."""
        self.optimiser.zero_grad()
        torch.manual_seed(int(random.Random(f"dropout {self.seed} {done}").random() * 2**53))
        tokens = sum(example.scored for example in examples)
        shares = [
            self.engine.backpropagate([examples[index] for index in batch], tokens)
            for batch in batches([self.engine.size([example]) for example in examples], budget)
        ]
        return torch.stack(shares).sum()

    def record(self, state: RunState) -> None:
        state.losses += tuple(self.losses())
        state.budget, state.recomputes = self.budget, self.engine.model.is_activation_checkpointing
        by_parameter = self.optimiser.state_dict()["state"]
        state.optimiser = safetensors.torch.save(
            {
                f"{index}.{key}": tensor.contiguous()
                for index, tensors in by_parameter.items()
                for key, tensor in tensors.items()
            }
        )

    def restore(self, state: RunState) -> None:
        self.optimiser.load_state_dict(
            self.optimiser.state_dict() | {"state": self._by_parameter(state.optimiser)}
        )
        self.budget = min(self.budget, state.budget or self.budget)
        if state.recomputes:
            self.engine.model.activation_checkpointing_enable()

    def _by_parameter(self, content: bytes) -> dict[int, dict[str, torch.Tensor]]:
        """Another worker may have written it, and the fused optimiser checks no shapes."""
        saved = safetensors.torch.load(content)
        found: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
        for index, weight in enumerate(self.parameters):
            shapes = {"step": (), "exp_avg": weight.shape, "exp_avg_sq": weight.shape}
            # A weight that has had no gradient yet, such as an unused expert's, has no state.
            for key, shape in shapes.items() if f"{index}.step" in saved else ():
                tensor = saved.get(f"{index}.{key}")
                if tensor is None or tensor.shape != shape:
                    raise Refusal("The checkpoint was not made for this model.")
                found[index][key] = tensor.clone()
        return found
