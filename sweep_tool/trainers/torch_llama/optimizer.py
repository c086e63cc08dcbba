"""The optimizers, on named parameters. torch.optim's classes add seconds of imports, so only Muon uses one."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from sweep_tool.trainers.llama.settings import Settings
from sweep_tool.trainers.llama.weights import describe


class Optimizer:
    def __init__(self, settings: Settings, parameters: dict[str, Tensor]) -> None:
        self.settings = settings
        self.parameters = {name: value for name, value in parameters.items() if value.requires_grad}
        self.matrices = {name for name, weight in describe(settings).items() if weight.is_block_matrix}
        self.moments = {
            f"{name}:{kind}": torch.zeros_like(value)
            for name, value in self.parameters.items()
            for kind in (("first", "second") if self._rule(name in self.matrices) == self._adamw else ("first",))
        }
        self.steps = 0

    def _rule(self, is_block_matrix: bool) -> Callable[[list[str], float, float], None]:
        if self.settings.optimizer == "muon":
            return self._muon if is_block_matrix else self._adamw
        return self._adamw if self.settings.optimizer == "adamw" else self._lion

    @torch.no_grad()
    def step(self, lr: float) -> Tensor:
        """Clip, update and clear the gradients, and return their norm before clipping."""
        everything = list(self.parameters.values())
        norm = torch.nn.utils.clip_grad_norm_(everything, self.settings.grad_clip or float("inf"), foreach=True)
        if decayed := [name for name in self.parameters if name in self.matrices]:
            self._rule(is_block_matrix=True)(decayed, lr, self.settings.weight_decay)
        if others := [name for name in self.parameters if name not in self.matrices]:
            self._rule(is_block_matrix=False)(others, lr, 0.0)
        for parameter in everything:
            parameter.grad = None
        self.steps += 1
        return norm

    def _parts(self, names: list[str]) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Return these parameters' values, gradients and first moments."""
        values = [self.parameters[name] for name in names]
        gradients = [value.grad for value in values if value.grad is not None]
        return values, gradients, [self.moments[f"{name}:first"] for name in names]

    def _adamw(self, names: list[str], lr: float, weight_decay: float) -> None:
        values, gradients, first = self._parts(names)
        second = [self.moments[f"{name}:second"] for name in names]
        counts = list(torch.full((len(names),), float(self.steps), device=values[0].device).unbind())
        beta1, beta2 = self.settings.betas
        adamw(
            params=values,
            grads=gradients,
            exp_avgs=first,
            exp_avg_sqs=second,
            max_exp_avg_sqs=[],
            state_steps=counts,
            beta1=beta1,
            beta2=beta2,
            lr=lr,
            weight_decay=weight_decay,
            eps=1e-8,
            fused=True,
            amsgrad=False,
            maximize=False,
        )

    def _muon(self, names: list[str], lr: float, weight_decay: float) -> None:
        """Take a step of Muon, scaled to the size of AdamW's so that one rate serves both (Liu et al. 2025)."""
        values, _gradients, moments = self._parts(names)
        momentum = self.settings.muon_momentum
        muon = torch.optim.Muon(values, lr, weight_decay, momentum, adjust_lr_fn="match_rms_adamw")
        for value, moment in zip(values, moments, strict=True):
            muon.state[value]["momentum_buffer"] = moment
        muon.step()

    def _lion(self, names: list[str], lr: float, weight_decay: float) -> None:
        """Take a step of Lion (Chen et al. 2023, algorithm 2)."""
        beta1, beta2 = self.settings.betas
        for value, gradient, moment in zip(*self._parts(names), strict=True):
            value.mul_(1 - lr * weight_decay).sub_(moment.lerp(gradient, 1 - beta1).sign_(), alpha=lr)
            moment.lerp_(gradient, 1 - beta2)
