"""Which weights each rank holds: transformers' plan for the model, fitted to the number of ranks.

A plan gives a style to each module, by a name with `*` for the number of its layer. `colwise` cuts
a linear layer by its outputs, and the `rowwise` one that follows by its inputs, so that a block
needs one sum. A gathered layer needs a sum of its own, but looks whole to the code around it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import nn
from transformers.distributed import DistributedConfig
from transformers.distributed.parallel_utils import replace_layer_number_by_wildcard as wildcard

from workers.protocol.ranks import experts
from workers.protocol.weights import targets

WHOLE, GATHERED = "replicate", "colwise_gather_output"
# With fewer heads than ranks, several ranks hold the same head.
SHARED_HEADS = "unit_colwise"
KEYS_AND_VALUES = ("k_proj", "v_proj")
# A linear layer that holds less than this of its decoder layer's weights is not worth a sum.
WORTH_A_SUM = 0.02


@dataclass(frozen=True)
class Plan:
    title: str
    ranks: int
    styles: dict[str, str]
    by_experts: bool

    @property
    def layout(self) -> str:
        return "tensor and expert parallel" if self.by_experts else "tensor parallel"

    def style(self, name: str) -> str:
        return self.styles.get(wildcard(name), WHOLE)

    def leaves_whole(self, name: str) -> bool:
        return self.styles.get(wildcard(name)) == WHOLE

    def for_transformers(self) -> DistributedConfig:
        return DistributedConfig(
            tp_size=self.ranks,
            tp_plan=dict(self.styles),
            ep_size=self.ranks if self.by_experts else 1,
            ep_implementation=experts.NAME,
        )


def candidates(model: Any, ranks: int) -> list[Plan]:
    """In the order in which to try them. There is none where transformers plans no layer.

    `model` needs no weights. Large layers that its plan leaves whole are gathered.
    """
    layers = _named_layers(model)
    inside = tuple({f"{wildcard(name)}." for name in layers})
    stacks = (each for name, each in model.named_parameters() if wildcard(name) in model.ep_plan)
    counts = {len(stack) for stack in stacks}
    by_experts = bool(counts) and all(count % ranks == 0 for count in counts)
    # The packed head reads the whole vocabulary. A frozen norm has no gradient to sum.
    own = {
        name: style if name.startswith(inside) and "replicated" not in style else WHOLE
        for name, style in model.tp_plan.items()
    }
    if not by_experts and set(own.values()) <= {WHOLE}:
        return []

    by_heads = own | _few_heads(own, model.config.get_text_config(decoder=True), ranks)
    uneven = {name for name, block in _blocks(layers) if not _divides(name, block, by_heads, ranks)}
    mixers = {name for name, block in _blocks(layers) if not targets.is_token_by_token(block)}
    large, plans = set(_large(layers, ranks)), list[Plan]()
    for title, blocks, gathered in (
        ("by its own plan", uneven, large),
        # This asks nothing of the heads: neither of their number nor of their code.
        ("with all heads on each rank", uneven | mixers, large),
        # A weight that is converted as it is read, say transposed, cannot be cut just anyhow.
        ("by its own plan and no further", uneven, set()),
    ):
        styles = {name: WHOLE if _is_in(name, blocks) else each for name, each in by_heads.items()}
        styles |= {name: GATHERED for name in sorted(gathered) if styles.get(name, WHOLE) == WHOLE}
        if all(styles != earlier.styles for earlier in plans):
            plans.append(Plan(title, ranks, styles, by_experts))
    return plans


def _named_layers(model: Any) -> dict[str, nn.Module]:
    layers = set(targets.layers(model))
    return {name: module for name, module in model.named_modules() if module in layers}


def _blocks(layers: dict[str, nn.Module]) -> Iterator[tuple[str, nn.Module]]:
    """The modules that have linear layers of their own, such as an attention or an MLP."""
    for prefix, layer in layers.items():
        for name, module in layer.named_modules(prefix=prefix):
            if module is not layer and any(type(each) is nn.Linear for each in module.children()):
                yield wildcard(name), module


def _few_heads(styles: dict[str, str], config: Any, ranks: int) -> dict[str, str]:
    heads = vars(config).get("num_key_value_heads")  # As an attribute, it raises if layers differ.
    if not isinstance(heads, int) or not 0 < heads < ranks or ranks % heads:
        return {}
    cut = (name for name, style in styles.items() if style == "colwise")
    return {name: SHARED_HEADS for name in cut if name.endswith(KEYS_AND_VALUES)}


def _divides(name: str, block: nn.Module, styles: dict[str, str], ranks: int) -> bool:
    """Shares are equal, so that whatever goes wrong with one goes wrong on every rank at once."""
    for part, linear in block.named_children():
        style = styles.get(wildcard(f"{name}.{part}"), WHOLE)
        if isinstance(linear, nn.Linear) and style.startswith(("colwise", "rowwise")):
            width = linear.out_features if style.startswith("colwise") else linear.in_features
            if width % ranks:
                return False
    return True


def _large(layers: dict[str, nn.Module], ranks: int) -> Iterator[str]:
    for prefix, layer in layers.items():
        least = WORTH_A_SUM * sum(weight.numel() for weight in layer.parameters())
        for name, each in layer.named_modules(prefix=prefix):
            divides = type(each) is nn.Linear and each.out_features % ranks == 0
            if divides and each.weight.numel() > least:
                yield wildcard(name)


def _is_in(name: str, blocks: set[str]) -> bool:
    return name in blocks or name.rpartition(".")[0] in blocks
