"""The mean of weights over training steps, which is less noisy than the last step's."""

from collections.abc import Sequence

from torch import Tensor


class RunningMean:
    """Of tensors that change in place. Until the first `update`, it holds their present values."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._count = 0
        self.means = [tensor.clone() for tensor in tensors]

    def update(self) -> None:
        self._count += 1
        for mean, tensor in zip(self.means, self._tensors, strict=True):
            mean.lerp_(tensor, 1 / self._count)
