"""The output layer, a slice of the vocabulary at a time, so that no row holds all its logits."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from workers.protocol.engine import not_finite
from workers.protocol.weights.products import has_tiles, product, rounded_product

# The most logits held at once: on a CPU what stays in cache, on a GPU what keeps it busy.
LOGITS_AT_ONCE = {"cpu": 1 << 20, "cuda": 1 << 26}
# A processor widens a slice's weights, and those should stay in its cache too.
WIDEST_SLICE = {"cpu": 2048, "cuda": 1 << 30}


class Head:
    def __init__(self, model: Any) -> None:
        layer, config = model.get_output_embeddings(), model.config.get_text_config()
        self.weight: Tensor = layer.weight
        self.bias: Tensor | None = layer.bias
        self.softcap: float | None = getattr(config, "final_logit_softcapping", None)
        multiplier = getattr(config, "logit_scale", None) or 1.0
        self.scale: float = multiplier / (getattr(config, "logits_scaling", None) or 1.0)

    def log_probabilities(self, hidden: Tensor, places: Tensor | None, targets: Tensor) -> Tensor:
        """Of each target, as predicted from the row of `hidden` at its place, or else its own."""
        device = self.weight.device
        among = slice(None) if places is None else places.to(device, non_blocking=True)
        return _LogProbabilities.apply(
            hidden.to(device), among, targets.to(device, non_blocking=True), self
        )

    def next_tokens(self, hidden: Tensor) -> Tensor:
        """The likeliest for each row, the first of equals. It is -1 where a logit is not finite."""
        peaks, tokens = [], []
        for start, _, logits in self.slices(hidden.to(self.weight.device)):
            peak, token = logits.max(-1)
            peaks.append(peak)
            tokens.append(token + start)
        best, where = torch.stack(peaks).max(0)
        return torch.stack(tokens).gather(0, where[None])[0].masked_fill_(~best.isfinite(), -1)

    def slices(self, hidden: Tensor) -> Iterator[tuple[int, Tensor, Tensor]]:
        """For each slice of the vocabulary: its first token, its weights and its logits."""
        device = self.weight.device
        width = min(LOGITS_AT_ONCE[device.type] // len(hidden), WIDEST_SLICE[device.type])
        width = max(width // 512, 1) * 512
        hidden = hidden.float() if hidden.is_cpu else hidden
        for index, weight in enumerate(self.weight.split(width)):
            start = index * width
            weight = weight.float() if weight.is_cpu and not has_tiles(device) else weight
            bias = None if self.bias is None else self.bias[start : start + width]
            logits = product(hidden, weight, bias)
            if self.scale != 1:
                logits.mul_(self.scale)
            if self.softcap:
                logits.div_(self.softcap).tanh_().mul_(self.softcap)
            yield start, weight, logits

    def slope(self, logits: Tensor) -> Tensor | float:
        """The derivative of the soft cap, from its result."""
        return 1 - (logits / self.softcap).square() if self.softcap else 1.0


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
        backwards = rounded_product if has_tiles(hidden.device) else product
        for start, weight, logits in head.slices(hidden):
            columns = (targets - start).clamp(0, len(weight) - 1)
            picked = torch.where(columns + start == targets, logits[rows, columns], picked)
            slope = head.slope(logits) if learning and head.softcap else None
            earlier, peak = peak, torch.maximum(peak, logits.amax(-1, keepdim=True))
            odds, rescale = logits.sub_(peak).exp_(), (earlier - peak).exp()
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
