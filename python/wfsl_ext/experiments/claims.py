"""Judges the paper's claims by the measured cells."""

import math
from collections import Counter
from statistics import fmean
from typing import NamedTuple

from wfsl_ext.experiments.results import Cell, Results

_TRAINING_RANGE = range(1, 6)
_STANDARD_ERRORS = 3


class Claim(NamedTuple):
    statement: str
    verdict: str
    evidence: str


def _who_is_ahead(first: Cell, second: Cell) -> int:
    """1 or -1 if the first is ahead or behind by more than both episode intervals allow, else 0."""
    half_widths = (
        (cell.episode_interval[1] - cell.episode_interval[0]) / 2 for cell in (first, second)
    )
    gap = first.accuracy - second.accuracy
    return 0 if abs(gap) <= math.hypot(*half_widths) else 1 if gap > 0 else -1


def _judge(statement: str, pairs: list[tuple[Cell, Cell]], what: str, claimed: int) -> Claim:
    """It held if most pairs differ in the claimed direction, and in part if more do than oppose."""
    if not pairs:
        return Claim(statement, "not tested", "These results lack the models that it compares.")
    leads = Counter(_who_is_ahead(*pair) for pair in pairs)
    if 2 * leads[claimed] > len(pairs):
        verdict = "held"
    elif leads[claimed] > leads[-claimed]:
        verdict = "held in part"
    else:
        verdict = "did not hold" if leads[-claimed] else "no clear difference"
    gaps = [100 * (first.accuracy - second.accuracy) for first, second in pairs]
    return Claim(
        statement,
        verdict,
        f"{what}: ahead in {leads[1]}, level in {leads[0]} and behind in {leads[-1]} of "
        f"{len(pairs)} comparisons, by {min(gaps):+.2f} to {max(gaps):+.2f} points.",
    )


def _against_best_other(results: Results, mixed: bool) -> list[tuple[Cell, Cell]]:
    pairs = []
    for outcomes in results.groups().values():
        for shots in _TRAINING_RANGE:
            cells = {o.training_shots: cell for o in outcomes if (cell := o.cell(False, shots))}
            own = cells.pop("1-5" if mixed else str(shots), None)
            others = [cell for cell in cells.values() if cell.model == "protonet"]
            if own and others:
                pairs.append((own, max(others, key=lambda cell: cell.accuracy)))
    return pairs


def _pca_pairs(results: Results) -> list[tuple[Cell, Cell]]:
    return [
        (cell, plain)
        for outcome, cell in results.cells()
        if cell.model == "pca" and (plain := outcome.cell(False, cell.test_shots))
    ]


def _theorem_2(cells: list[Cell]) -> Claim:
    measured = [cell.bounds.eq26_measured for cell in cells]
    constants = [cell.bounds.eq26_paper for cell in cells]

    def shares(field: str) -> str:
        first, second = (fmean(getattr(f, field) for f in kind) for kind in (measured, constants))
        return f"{first:.2%} of queries ({second:.2%} with the paper's constants)"

    # An upper bound outside [0, 1] is false, or looser than the trivial one.
    is_informative = any(fmean(f.both for f in kind) > 0.5 for kind in (measured, constants))
    return Claim(
        "Its bound, Eq. 26, is tighter than earlier ones",
        "held in part" if is_informative else "did not hold",
        f"With measured radii it was a probability for {shares('probability')}, at least Eq. 2 "
        f"for {shares('at_least_eq2')}, and both for {shares('both')}.",
    )


def _claims_about_bound(cells: list[Cell]) -> list[Claim]:
    found = [cell.bounds for cell in cells]
    tighter = sum(b.bound > b.pairwise for b in found)
    excess = [b.bound - b.redrawn_accuracy for b in found]
    false = sum(
        over > _STANDARD_ERRORS * b.standard_error for over, b in zip(excess, found, strict=True)
    )
    return [
        Claim(
            "Ours: the repaired `bound` is tighter than earlier ones",
            "held" if tighter == len(found) else "held in part" if tighter else "did not hold",
            f"It was above the pairwise bound in {tighter} of {len(found)} cells, with a mean of "
            f"{fmean(b.bound for b in found):.1%} against {fmean(b.pairwise for b in found):.1%}. "
            f"The VC bound was vacuous in {sum(b.vc_gap is None for b in found)}.",
        ),
        Claim(
            "Ours: `bound` never exceeds the accuracy that it bounds",
            "did not hold" if false else "held",
            f"It was over by three standard errors in {false} of {len(found)} cells. At its "
            f"nearest it was {abs(100 * max(excess)):.2f} points "
            f"{'over' if max(excess) > 0 else 'under'}.",
        ),
    ]


def judge_claims(results: Results) -> list[Claim]:
    cells = [cell for _, cell in results.cells()]
    return [
        _judge(
            "Matching training and test shots is best",
            _against_best_other(results, mixed=False),
            "The matched model against the best other ProtoNet",
            claimed=1,
        ),
        _judge(
            "Mixed shots are mediocre",
            _against_best_other(results, mixed=True),
            "The mixed-shot model against the best ProtoNet",
            claimed=-1,
        ),
        _judge("PCA helps", _pca_pairs(results), "A network with PCA against itself", claimed=1),
        *([_theorem_2(cells), *_claims_about_bound(cells)] if cells else []),
    ]
