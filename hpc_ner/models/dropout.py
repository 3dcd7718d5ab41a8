"""Dropout that takes four decisions from each random number. On a CPU, torch's own costs a sixth of a training step."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_LEVELS = 1 << 16


def dropout(values: Tensor, rate: float) -> Tensor:
    if not 0 < rate < 1 or values.device.type != "cpu":
        return functional.dropout(values, rate)
    count, dropped = values.numel(), min(_LEVELS - 1, round(rate * _LEVELS))
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(1 << 63), None).view(torch.int16)[:count]
    kept = torch.ge(draws.view(values.shape), dropped - _LEVELS // 2, out=values.new_empty(values.shape))
    return (values * kept).mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return dropout(values, self.p) if self.training else values


def replace_dropout(network: nn.Module) -> None:
    for name, module in list(network.named_modules()):
        if type(module) is nn.Dropout:
            network.set_submodule(name, Dropout(module.p))
