"""The tables that close a run."""

from collections import defaultdict
from typing import NamedTuple

from workloads import ENOUGH_OF_THE_PEAK


class Match(NamedTuple):
    speed_up: float
    peer: str
    our_seconds: float


class Summary:
    def __init__(self) -> None:
        self._closest: dict[tuple[str, int], dict[str, Match]] = defaultdict(dict)
        self.traffic: list[str] = []
        self.shares: dict[tuple[str, int, str], float] = {}  # By op, threads and shape.

    def add_match(self, op: str, threads: int, shape: str, match: Match) -> None:
        """Keeps the peer that came closest."""
        by_shape = self._closest[op, threads]
        by_shape[shape] = min(match, by_shape.get(shape, match))

    def add_traffic(self, op: str, threads: int, rate: float, copy_rate: float) -> None:
        self.traffic.append(
            f"{op:<14}threads={threads:<4}{rate / 1e9:8.1f} GB/s, {rate / copy_rate:.0%} of a copy"
        )

    def against(self, op: str, targets: dict[str, float]) -> list[str]:
        """Whether the op is as far ahead of its closest peer as each shape's target asks."""
        return [
            f"{shape:<10}threads={threads:<3}"
            + _against(by_shape.get(shape), least, self.shares.get((op, threads, shape)))
            for (name, threads), by_shape in self._closest.items()
            for shape, least in targets.items()
            if name == op
        ]

    def ratios(self) -> list[str]:
        if not self._closest:
            return []
        shapes = list(dict.fromkeys(shape for row in self._closest.values() for shape in row))
        rows = [["op", "threads", *shapes]] + [
            [op, str(threads), *(_cell(by_shape.get(shape)) for shape in shapes)]
            for (op, threads), by_shape in self._closest.items()
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _against(match: Match | None, least: float, share: float | None) -> str:
    if match is None:
        return "not measured"
    found, target, is_met = _cell(match), f"{least:g}x", match.speed_up >= least
    if share is not None:
        found += f" and {share:.0%} of the peak"
        target += f" or {ENOUGH_OF_THE_PEAK:.0%}"
        is_met = is_met or share >= ENOUGH_OF_THE_PEAK
    return f"{found}, target {target}: {'met' if is_met else 'MISSED'}"


def _cell(match: Match | None) -> str:
    return f"{match.speed_up:.2f}x {match.peer} ({match.our_seconds * 1e3:.3g} ms)" if match else ""
