"""torch's fused Adam on one flat tensor. `torch.optim.Adam` itself takes seconds to import its compiler."""

import torch
from torch import Tensor
from torch.optim.adam import adam


class FlatAdam:
    def __init__(self, values: Tensor, gradient: Tensor, learning_rate: float, decay: float) -> None:
        self._tensors = [values], [gradient], [torch.zeros_like(values)], [torch.zeros_like(values)]
        self._steps, self._learning_rate, self._decay = [values.new_zeros(())], learning_rate, decay

    def step(self) -> None:
        adam(
            *self._tensors,
            max_exp_avg_sqs=[],
            state_steps=self._steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )
