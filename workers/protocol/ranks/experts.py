"""Each rank runs its own experts on all the tokens, and the ranks' outputs are summed."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers.distributed.expert_parallel import AllReduceEP, EPImplementationInterface

NAME = "consortium_all_reduce"


class _Experts(AllReduceEP):  # type: ignore[misc]
    """A route to another rank gets no weight, and the number after that of the last expert here.

    The plain loop of some models, which the proofs use, has no place for that number.
    """

    experts_forward: Callable[[Tensor, Tensor, Tensor], Tensor]

    def __init__(self, experts: Any, *meshes: Any) -> None:
        super().__init__(experts, *meshes)
        own = self.experts_forward

        def forward(hidden: Tensor, chosen: Tensor, weights: Tensor) -> Tensor:
            if hasattr(experts, "config") and experts.config._experts_implementation == "eager":
                chosen = chosen.clamp(max=self.num_local_experts - 1)
            return own(hidden, chosen, weights)

        self.experts_forward = forward


EPImplementationInterface.register(NAME, _Experts)
