"""Follows the steps of a program's optimisers, and averages the weights that they train."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim import Optimizer

from pba.training.averaging import WeightAverage


@dataclass
class Steps:
    modules: Iterable[nn.Module] = ()
    average: WeightAverage = field(default_factory=WeightAverage)
    per_epoch: int = 0  # as the rehearsal counted them
    count: int = 0  # in this epoch
    optimizers: dict[int, Optimizer] = field(default_factory=dict)  # that stepped in this epoch
    _weights: list[Tensor] = field(default_factory=list)
    _first_as_trained: Tensor | None = None

    def begin_epoch(self) -> None:
        self.count = 0
        self.optimizers.clear()

    def note(self, optimizer: Optimizer, epoch: int) -> None:
        self.optimizers[id(optimizer)] = optimizer
        if epoch * self.per_epoch + self.count in self.average.steps:
            self._weights = self._weights or self._trained_weights()
            if self._weights:
                self.average.add(self._weights)
        if self._weights:
            self._first_as_trained = self._weights[0].detach().clone()
        self.count += 1

    def averaged(self) -> AbstractContextManager[None]:
        """A program that has put other weights in place, such as its own average, keeps them."""
        first = self._first_as_trained
        if first is None or not first.equal(self._weights[0]):
            return nullcontext()
        return self.average.in_place()

    def _trained_weights(self) -> list[Tensor]:
        groups = [group for each in self.optimizers.values() for group in each.param_groups]
        trained = {id(weight) for group in groups for weight in group["params"]}
        weights: list[Tensor] = []
        for module in self.modules:
            own = [each for each in module.parameters() if id(each) in trained]
            weights += [each for each in own if each.requires_grad]
            for layer in module.modules() if own else ():
                if isinstance(layer, _BatchNorm):
                    weights += [each for each in layer.buffers() if each.is_floating_point()]
        return list({id(each): each for each in weights}.values())
