"""The output layer, a slice of the vocabulary at a time, so that no row holds all its logits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from workers.protocol.engine import not_finite
from workers.protocol.weights.products import FEW_ROWS, emulates_bfloat16, product, rounded_product

# The most logits held at once: on a CPU what stays in cache, on a GPU what keeps it busy.
LOGITS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 26}
# A processor widens a slice's weights, and those should stay in its cache too.
WIDEST_SLICE = {"cpu": 2048, "cuda": 1 << 30}
# The settings by which a model multiplies or divides its logits, and caps them.
SCALES = {"logit_scale": 1, "lm_head_multiplier": 1, "output_multiplier": 1, "logits_scaling": -1}
SOFT_CAPS = "final_logit_softcapping", "logits_soft_cap"


@dataclass
class Head:
    weight: Tensor
    bias: Tensor | None
    scale: float
    softcap: float | None

    @classmethod
    def of(cls, model: Any) -> Self:
        layer, config = model.get_output_embeddings(), model.config.get_text_config()
        scale = math.prod(
            (getattr(config, name, None) or 1.0) ** power for name, power in SCALES.items()
        )
        if scale != 1 and _leaves_logits_alone(model):
            scale = 1.0
        caps = (getattr(config, name, None) for name in SOFT_CAPS)
        return cls(layer.weight, layer.bias, scale, next(filter(None, caps), None))

    @property
    def rounds_faster(self) -> bool:
        """A processor gives bfloat16 logits at least twice as fast as float32 ones."""
        native = self.weight.is_cpu and not emulates_bfloat16(self.weight.device)
        return native and self.weight.dtype == torch.bfloat16

    def log_probabilities(self, hidden: Tensor, places: Tensor | None, targets: Tensor) -> Tensor:
        """Of each target, as predicted from the row of `hidden` at its place, or else its own."""
        device = self.weight.device
        among = slice(None) if places is None else places.to(device, non_blocking=True)
        return _LogProbabilities.apply(
            hidden.to(device), among, targets.to(device, non_blocking=True), self
        )

    def next_tokens(self, hidden: Tensor) -> Tensor:
        """The likeliest for each row, the first of equals. It is -1 where a logit is not finite."""
        hidden = hidden.to(self.weight.device)
        if not self.rounds_faster or self.scale < 0 or len(hidden) > FEW_ROWS:
            return self._likeliest(hidden)
        # Rounding keeps the order, so only the tokens that it leaves at the top need float32.
        rounded = rounded_product(hidden, self.weight, self.bias)
        rivals = (~(rounded < rounded.amax(-1, keepdim=True)).all(0)).nonzero()[:, 0]
        bias = None if self.bias is None else self.bias[rivals]
        best = replace(self, weight=self.weight[rivals], bias=bias)._likeliest(hidden)
        return rivals[best].masked_fill_(best < 0, -1)

    def _likeliest(self, hidden: Tensor) -> Tensor:
        peaks, tokens = [], []
        for start, _, logits in self.slices(hidden):
            peak, token = logits.max(-1)
            peaks.append(peak)
            tokens.append(token + start)
        best, where = torch.stack(peaks).max(0)
        return torch.stack(tokens).gather(0, where[None])[0].masked_fill_(~best.isfinite(), -1)

    def slices(
        self, hidden: Tensor, centres: Tensor | None = None
    ) -> Iterator[tuple[int, Tensor, Tensor]]:
        """For each slice of the vocabulary: its first token, its weights and its logits.

        With `centres`, a logit's distance from that of its row is rounded to bfloat16.
        """
        device = self.weight.device
        width = min(LOGITS_AT_ONCE[device.type] // len(hidden), WIDEST_SLICE[device.type])
        width = max(width // 512, 1) * 512
        hidden = hidden.float() if hidden.is_cpu and centres is None else hidden
        for index, weight in enumerate(self.weight.split(width)):
            start = index * width
            bias = None if self.bias is None else self.bias[start : start + width]
            if centres is None:
                logits = product(hidden, weight, bias)
            else:
                logits = torch.addmm(centres, hidden, weight.T, beta=-1).float().add_(centres)
                logits = logits if bias is None else logits.add_(bias)
            if self.scale != 1:
                logits.mul_(self.scale)
            if self.softcap:
                logits.div_(self.softcap).tanh_().mul_(self.softcap)
            yield start, weight, logits

    def slope(self, logits: Tensor) -> Tensor | float:
        """The derivative of the soft cap, from its result."""
        return 1 - (logits / self.softcap).square() if self.softcap else 1.0


@torch.no_grad()
def _leaves_logits_alone(model: Any) -> bool:
    """Some apply their scale before the output layer, and some not at all."""
    layer, token = model.get_output_embeddings(), torch.ones(1, 1, dtype=torch.long)
    with layer.register_forward_hook(lambda _, __, logits: torch.ones_like(logits)):
        return bool((model(input_ids=token.to(model.device)).logits == 1).all())


def sound(tokens: list[int]) -> list[int]:
    if -1 in tokens:
        raise not_finite("logit")
    return tokens


class _LogProbabilities(torch.autograd.Function):
    """A log-softmax that is summed up slice by slice, rescaling as larger logits turn up.

    Its gradient is the target's weights less the weights expected under the softmax. That
    expectation is summed in the same pass, so that no logit is kept or computed twice.
    """

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, places: Tensor | slice, targets: Tensor, head: Head
    ) -> Tensor:
        learning = context.needs_input_grad[0]
        peak = torch.full((len(hidden), 1), -torch.inf, device=hidden.device)
        total = torch.zeros_like(peak)
        expected = torch.zeros(hidden.shape if learning else 0, device=hidden.device)
        picked = torch.zeros(len(targets), device=hidden.device)
        rows = torch.arange(len(hidden), device=hidden.device)[places]
        centres, backwards = None, product
        if learning and head.rounds_faster:
            # A gradient can bear rounding, once the logits that matter are near zero.
            hidden, backwards = hidden.to(head.weight.dtype), rounded_product
            centres = hidden.new_zeros(len(hidden), 1)
            centres[rows] = (hidden[rows].float() * head.weight[targets]).sum(1, True).to(centres)
        for start, weight, logits in head.slices(hidden, centres):
            columns = (targets - start).clamp(0, len(weight) - 1)
            picked = torch.where(columns + start == targets, logits[rows, columns], picked)
            slope = head.slope(logits) if learning and head.softcap else None
            earlier, peak = peak, torch.maximum(peak, logits.amax(-1, keepdim=True))
            # On an AMD, exp2 is four times as fast as exp.
            odds, rescale = (
                logits.sub_(peak).mul_(math.log2(math.e)).exp2_(),
                (earlier - peak).exp(),
            )
            total = total * rescale + odds.sum(-1, keepdim=True)
            if learning:
                pull = odds if slope is None else odds.mul_(slope)
                expected.mul_(rescale).add_(backwards(pull, weight.T))
        if learning:
            wanted = head.weight[targets] * head.slope(picked[:, None])
            context.save_for_backward((wanted - (expected / total)[places]) * head.scale)
            context.places, context.shape = places, hidden.shape
        return picked - peak[places, 0] - total[places, 0].log()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        pulls = context.saved_tensors[0] * gradient[:, None]
        if isinstance(context.places, Tensor):
            pulls = pulls.new_zeros(context.shape).index_add_(0, context.places, pulls)
        return pulls, None, None, None
