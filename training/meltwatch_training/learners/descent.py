"""Gradient descent for the learners that are networks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from meltwatch_models.errors import InputError

_MOMENTUM = 0.9


def pick_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("--device is cuda, but torch finds no GPU; use --device cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def repeatable(seed: int, threads: int | None = None) -> Iterator[None]:
    """Fix torch's seed and threads for a block, and leave the caller's as they were."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)


def class_loss(logits: Tensor, truth: Tensor) -> Tensor:
    """Smoothed labels bound the logits, so that fits on other folds share one scale."""
    return nn.functional.cross_entropy(logits, truth.to(logits.device), label_smoothing=0.05)


def descend(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    filters: Sequence[Tensor] = (),
    filter_rate: float = 0.0,
) -> None:
    """Minimise `next_loss`, warming the learning rate up, holding it, and easing it to zero.

    `filters` take orthogonalised steps (Muon), with which a small network learns in a few hundred
    steps what Adam needs thousands for. torch's own Muon refuses convolution weights.
    """
    special = set(filters)
    others = [each for each in network.parameters() if each not in special]
    adam = torch.optim.AdamW(others, rate, weight_decay=0.05, fused=True)
    momenta = [torch.zeros_like(weight) for weight in filters]
    for step in range(steps):
        done = (step + 0.5) / steps
        pace = min(done / 0.1, 1, (1 - done) / 0.6)
        adam.param_groups[0]["lr"] = rate * pace
        network.zero_grad()
        torch.autograd.backward(next_loss())
        adam.step()
        with torch.no_grad():
            for weight, momentum in zip(filters, momenta, strict=True):
                assert weight.grad is not None
                momentum.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalise(weight.grad.lerp(momentum, _MOMENTUM).flatten(1))
                # Batch normalisation follows, so a fixed length keeps the step size meaningful.
                weight.mul_((len(weight) / 3) ** 0.5 / weight.norm())
                weight.sub_(direction.view(weight.shape), alpha=filter_rate * pace)


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values towards 1, by the quintic Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(4):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
