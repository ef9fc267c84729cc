"""The chance that a query keeps its class, enclosed. docs/theory.md defines the symbols."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from wfsl_ext._core.dtypes import widen
from wfsl_ext.reference.bound import (
    INPUT_ROUNDINGS,
    MOST_POINTS_TO_IMPLY,
    SUM_ROUNDINGS,
    SUM_RUN,
    bound,
    mean_blur,
    survey,
)
from wfsl_ext.reference.cantelli import own_classes, rounded_down, tiny
from wfsl_ext.reference.chunks import MOST_ELEMENTS
from wfsl_ext.reference.classes import stack_classes
from wfsl_ext.reference.clopper_pearson import lower_limit
from wfsl_ext.reference.distances import squared_distances
from wfsl_ext.reference.precision import matmul
from wfsl_ext.reference.redraws import list_redraws, sample_redraws

# As in csrc/core/stability.h.
SHOT_RUN = 64


class _RedrawnClass:
    """One class of `[E, m, D]` offsets, with its `[redraws, k]` picks."""

    def __init__(self, anchor: Tensor, shift: Tensor, offsets: Tensor, picks: Tensor) -> None:
        self.anchor, self.shift, self.offsets, self.picks = anchor, shift, offsets, picks
        at_once = max(1, MOST_ELEMENTS // (offsets[:, 0].numel() * picks.shape[1]))
        means = (offsets[:, part].mean(-2) for part in picks.split(at_once))
        self.squares = torch.cat([mean.square().sum(-1) for mean in means], -1)[:, None]

    def distances(self, x: Tensor, epsilon: float) -> tuple[Tensor, Tensor]:
        """D of `[E, Q, redraws]`, and the rounding allowance of `[E, Q, 1]`."""
        a = (x - self.anchor[:, None]) - self.shift[:, None]
        square = a.square().sum(-1, keepdim=True)
        drawn = matmul(a, self.offsets.mT)[..., self.picks].mean(-1)
        return square - 2 * drawn + self.squares, self._allowance(square, x, epsilon)

    def _allowance(self, square: Tensor, x: Tensor, epsilon: float) -> Tensor:
        (points, width), shots = self.offsets.shape[-2:], self.picks.shape[1]
        lengths = self.offsets.square().sum(-1)[:, None]
        mean_square = lengths.mean(-1, keepdim=True)
        blur = mean_blur(points, mean_square, lengths[..., :1], epsilon)
        reach = lengths.amax(-1, keepdim=True).sqrt() + blur
        inherited = points if points <= MOST_POINTS_TO_IMPLY else 1
        of_projection = (SUM_RUN + width // SUM_RUN + 10) * inherited / 2
        of_shots = 2 * (min(shots, SHOT_RUN) + shots // SHOT_RUN)
        of_kernels = (3 * SUM_ROUNDINGS + of_projection + of_shots) * epsilon
        of_torch = 2 * (width + shots + 4) * torch.finfo(x.dtype).eps
        tie_square = 2 * (INPUT_ROUNDINGS * epsilon) ** 2 * x.square().sum(-1, keepdim=True)
        return (
            max(of_kernels, of_torch) * (square + reach.square())
            + (4 + 2 * inherited) * blur * (square.sqrt() + reach)
            + tie_square.sqrt() * (square + mean_square / shots).sqrt()
            + tiny(x)
        )


def _own_distances(
    classes: list[_RedrawnClass], x: Tensor, is_own: Tensor, epsilon: float
) -> tuple[Tensor, Tensor]:
    """`[E, Q, redraws]`, rounded up and rounded down. Spare places never lose."""
    most = max(len(redrawn.picks) for redrawn in classes)
    high = x.new_full((*x.shape[:-1], most), -torch.inf)
    low = high.clone()
    for position, redrawn in enumerate(classes):
        found, allowance = redrawn.distances(x, epsilon)
        for ends, rounded in ((high, found + allowance), (low, found - allowance)):
            used = ends[..., : len(redrawn.picks)]
            used.copy_(torch.where(is_own[..., position, None], rounded, used))
    return high, low


def _exact_losses(
    classes: list[_RedrawnClass], chances: list[Tensor], x: Tensor, is_own: Tensor, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The chance of a possible loss and of a certain one, and whether any is possible."""
    high, low = _own_distances(classes, x, is_own, epsilon)
    weights, survivals = torch.zeros_like(high), [torch.ones_like(high), torch.ones_like(high)]
    any_possible = torch.zeros_like(is_own[..., 0])
    for position, (redrawn, chance) in enumerate(zip(classes, chances, strict=True)):
        is_rival = ~is_own[..., position, None]
        weights[..., : len(chance)] += torch.where(is_rival, 0, chance)
        found, allowance = redrawn.distances(x, epsilon)
        found, order = found.sort(-1)
        tails = torch.nn.functional.pad(chance[order].cumsum(-1), (1, 0))
        possible = torch.searchsorted(found - allowance, high, right=True) * is_rival
        certain = torch.searchsorted(found + allowance, low) * is_rival
        for survival, beaten_by in zip(survivals, (possible, certain), strict=True):
            survival *= 1 - tails.gather(-1, beaten_by)
        any_possible |= possible.any(-1)
    possibly, certainly = ((weights * (1 - survival)).sum(-1) for survival in survivals)
    return possibly, certainly, any_possible


def _enclose_exactly(
    classes: list[_RedrawnClass], chances: list[Tensor], x: Tensor, is_own: Tensor, epsilon: float
) -> Tensor:
    possible, certain, any_possible = _exact_losses(classes, chances, x, is_own, epsilon)
    steps = 2**14 + 4 * max(map(len, chances)) + 2 * len(classes)
    slack = steps * torch.finfo(x.dtype).eps
    ends = 1 - possible * (1 + epsilon) - slack, 1 - possible, 1 - certain * (1 - epsilon) + slack
    return torch.where(any_possible, torch.stack(ends).clamp(0, 1), 1)


def _enclose_by_counts(
    classes: list[_RedrawnClass], risk: float, x: Tensor, is_own: Tensor, epsilon: float
) -> Tensor:
    high, low = _own_distances(classes, x, is_own, epsilon)
    possible, certain = (torch.zeros_like(high, dtype=torch.bool) for _ in range(2))
    for position, redrawn in enumerate(classes):
        found, allowance = redrawn.distances(x, epsilon)
        possible |= (found - allowance <= high) & ~is_own[..., position, None]
        certain |= (found + allowance < low) & ~is_own[..., position, None]
    draws = high.shape[-1]
    counts = torch.stack([draws - possible.sum(-1), certain.sum(-1)]).cpu().numpy()
    limits = lower_limit(counts, draws, risk)
    return x.new_tensor(np.stack([limits[0], counts[0] / draws, 1 - limits[1]]))


def _enclose(
    embeds: Tensor,
    protos: Tensor,
    support: Tensor,
    targets: Tensor | None,
    grouping: tuple[Tensor | None, Tensor | None, Sequence[int]],
    shots: list[int] | None,
    sampling: tuple[int, float, int] | None,
    dtype: torch.dtype,
) -> Tensor:
    """`[3, E, Q]`, for episodes along one dimension that have the same shots."""
    stacks = stack_classes(support, *grouping)
    scale, no_spread, _ = survey(stacks, dtype)
    by_position = {
        position: [part[:, place] for part in (stack.anchor, stack.shift, stack.offsets)]
        for stack in stacks
        for place, position in enumerate(stack.classes or range(protos.shape[-2]))
    }
    classes, chances = [], []
    for position, (anchor, shift, offsets) in sorted(by_position.items()):
        points = offsets.shape[-2]
        count = points if shots is None else shots[position]
        if sampling is None:
            picks, listed_chances = list_redraws(points, count)
            chances.append(offsets.new_tensor(listed_chances))
        else:
            picks = sample_redraws(sampling[2], position, points, count, sampling[0])
        scaled = anchor * scale[..., 0], shift * scale[..., 0], offsets * scale
        classes.append(_RedrawnClass(*scaled, torch.from_numpy(picks).to(offsets.device)))

    epsilon, parts = torch.finfo(dtype).eps, []
    per_query = len(embeds) * max(max(c.picks.numel(), c.offsets.shape[-2]) for c in classes)
    at_once = max(1, MOST_ELEMENTS // per_query)
    for first in range(0, embeds.shape[-2], at_once):
        x = widen(embeds[:, first : first + at_once]) * scale
        chosen = None if targets is None else targets[:, first : first + at_once]
        squares = squared_distances(x, widen(protos) * scale)
        is_own = own_classes(chosen, squares, dtype)
        if sampling is None:
            found = _enclose_exactly(classes, chances, x, is_own, epsilon)
        else:
            found = _enclose_by_counts(classes, sampling[1], x, is_own, epsilon)
        largest = (x - classes[0].anchor[:, None]).square().sum(-1) + x.square().sum(-1)
        is_known = (largest * 1024).to(dtype).isfinite() & ~no_spread
        parts.append(torch.where(is_known, found, x.new_tensor([0, 0.5, 1])[:, None, None]))
    return torch.cat(parts, -1)


def stability(
    embeds: Tensor,
    protos: Tensor,
    support: Tensor,
    order: Tensor | None,
    starts: Tensor | None,
    sizes: Sequence[int],
    shots: Tensor | None,
    targets: Tensor | None,
    exact: bool,
    draws: int,
    risk: float,
    seed: int,
) -> tuple[Tensor, Tensor, Tensor]:
    sound = bound(embeds, protos, support, order, starts, sizes, shots, targets)
    if sound.numel() == 0:
        return sound, sound.clone(), sound.clone()

    def by_episode(tensor: Tensor, dims: int) -> Tensor:
        shape = tensor.shape[-dims:]
        return tensor.expand(*sound.shape[:-1], *shape).reshape(-1, *shape)

    arrays = by_episode(embeds, 2), by_episode(protos, 2), by_episode(support, 2 if sizes else 3)
    episodes_of: dict[tuple[int, ...], list[int]] = {}
    for episode, row in enumerate(
        [()] * len(arrays[0]) if shots is None else by_episode(shots, 1).tolist()
    ):
        episodes_of.setdefault(tuple(row), []).append(episode)
    found = widen(sound.new_empty(3, len(arrays[0]), sound.shape[-1]))
    for counts, episodes in episodes_of.items():
        found[:, episodes] = _enclose(
            arrays[0][episodes],
            arrays[1][episodes],
            arrays[2][episodes],
            None if targets is None else by_episode(targets, 1)[episodes],
            (order, starts, sizes),
            list(counts) or None,
            None if exact else (draws, risk, seed),
            sound.dtype,
        )

    low, estimate, high = found.view(3, *sound.shape)
    lower, narrow = rounded_down(low, sound.dtype).maximum(sound), high.to(sound.dtype)
    upper = torch.where(narrow < high, narrow.nextafter(narrow + 1), narrow).maximum(lower)
    return lower, estimate.to(sound.dtype).clamp(lower, upper), upper
