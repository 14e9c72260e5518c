"""torch's fused Adam on one flat tensor. `torch.optim.Adam` itself takes seconds to import its compiler."""

import torch
from torch import Tensor
from torch.optim.adam import adam


class FlatAdam:
    def __init__(self, values: Tensor, gradient: Tensor, learning_rate: float, decay: float) -> None:
        self._values = values
        self._gradient = gradient
        self._first_moment = torch.zeros_like(values)
        self._second_moment = torch.zeros_like(values)
        self._steps = values.new_zeros(())
        self._learning_rate = learning_rate
        self._decay = decay

    def step(self) -> None:
        adam(
            [self._values],
            [self._gradient],
            [self._first_moment],
            [self._second_moment],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=self._decay,
            eps=1e-8,
            maximize=False,
        )
