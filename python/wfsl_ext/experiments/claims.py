"""Judges the paper's claims by the measured cells."""

import math
from collections import Counter
from statistics import NormalDist, fmean
from typing import NamedTuple

from wfsl_ext.analysis.baselines import CDNV_LEAST_SHOTS
from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.experiments.results import Cell, Outcome, Results, SweepPoint
from wfsl_ext.protonet.projection import PAPER_COMPONENTS

_TRAINING_RANGE = range(1, 6)
_STANDARD_ERRORS = 3
_NOT_TESTED = "not tested"


class Claim(NamedTuple):
    statement: str
    verdict: str
    evidence: str


def _lead(gap: float, *intervals: Interval) -> int:
    """The sign of a gap between two accuracies, or 0 if their episode intervals allow it."""
    half_widths = ((high - low) / 2 for low, high in intervals)
    return 0 if abs(gap) <= math.hypot(*half_widths) else 1 if gap > 0 else -1


def _who_is_ahead(first: Cell, second: Cell) -> int:
    return _lead(first.accuracy - second.accuracy, first.episode_interval, second.episode_interval)


def _judge(statement: str, pairs: list[tuple[Cell, Cell]], what: str, claimed: int) -> Claim:
    """It held if most pairs differ in the claimed direction, and in part if more do than oppose."""
    if not pairs:
        return Claim(statement, _NOT_TESTED, "These results lack the models that it compares.")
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


def _backbone_pairs(results: Results) -> list[tuple[Cell, Cell]]:
    conv4 = {(o.dataset, o.training_shots): o for o in results.outcomes if o.backbone == "conv4"}
    return [
        (cell, other)
        for outcome, cell in results.cells()
        if outcome.backbone == "resnet7" and cell.model != "pca"
        if (twin := conv4.get((outcome.dataset, outcome.training_shots)))
        if (other := twin.cell(False, cell.test_shots))
    ]


def _sweep_interval(outcome: Outcome, point: SweepPoint) -> Interval:
    """Version 1 stored none. The nearest test cell has as many episodes, so a like width."""
    nearest = min(outcome.cells, key=lambda cell: abs(cell.test_shots - point.shots))
    return point.episode_interval or nearest.episode_interval


def _choice_of_components(results: Results) -> Claim:
    """The paper chose its count by a sweep, so it held if no other count is clearly better."""
    statement = f"No other number is clearly better than {PAPER_COMPONENTS} components"
    gaps, best_counts, behind = [], set(), 0
    for outcome in results.outcomes:
        sweep = outcome.spectrum.sweep if outcome.spectrum else []
        for chosen in (point for point in sweep if point.components == PAPER_COMPONENTS):
            if others := [p for p in sweep if p.shots == chosen.shots and p is not chosen]:
                rival = max(others, key=lambda point: point.accuracy)
                gaps.append(chosen.accuracy - rival.accuracy)
                best_counts.add((chosen if gaps[-1] >= 0 else rival).components)
                intervals = (_sweep_interval(outcome, point) for point in (chosen, rival))
                behind += _lead(gaps[-1], *intervals) < 0
    if not gaps:
        return Claim(statement, _NOT_TESTED, "No sweep sets that count against another.")
    return Claim(
        statement,
        "held" if not behind else "held in part" if 2 * behind < len(gaps) else "did not hold",
        f"Against the best other count, on the validation classes: level or ahead in "
        f"{len(gaps) - behind} and behind in {behind} of {len(gaps)} sweeps, by "
        f"{100 * min(gaps):+.2f} to {100 * max(gaps):+.2f} points. Counts that came first: "
        f"{', '.join(map(str, sorted(best_counts)))}.",
    )


def _theorem_2(results: Results) -> Claim:
    measured = [cell.bounds.eq26_measured for _, cell in results.cells()]
    constants = [cell.bounds.eq26_paper for _, cell in results.cells()]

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


def _tighter(name: str, found: list[tuple[float, Cell]]) -> Claim:
    """`found` has one of our bounds for each cell that holds it."""
    statement = f"Ours: {name} is tighter than earlier ones"
    if not found:
        return Claim(statement, _NOT_TESTED, "No cell holds it.")
    earlier = {
        "pairwise": [(ours, cell.bounds.pairwise) for ours, cell in found],
        "directional CDNV": [
            (ours, theirs)
            for ours, cell in found
            if (theirs := cell.bounds.directional_cdnv) is not None
        ],
    }
    sentences = [
        f"It was above the {baseline} bound in {sum(a > b for a, b in pairs)} of {len(pairs)} "
        f"cells, with a mean of {fmean(a for a, _ in pairs):.1%} against "
        f"{fmean(b for _, b in pairs):.1%}."
        for baseline, pairs in earlier.items()
        if pairs
    ]
    if not earlier["directional CDNV"]:
        sentences.append(
            f"No cell holds the directional CDNV bound, which needs {CDNV_LEAST_SHOTS} shots."
        )
    vacuous = sum(cell.bounds.vc_gap is None for _, cell in found)
    sentences.append(f"The VC bound was vacuous in {vacuous} of {len(found)}.")
    above = [ours > theirs for pairs in earlier.values() for ours, theirs in pairs]
    verdict = "held" if all(above) else "held in part" if any(above) else "did not hold"
    return Claim(statement, verdict, " ".join(sentences))


def _never_exceeds(name: str, found: list[tuple[float, Cell]], errors: float) -> Claim:
    statement = f"Ours: {name} never exceeds the accuracy that it bounds"
    if not found:
        return Claim(statement, _NOT_TESTED, "No cell holds it.")
    excess = [(ours - c.bounds.redrawn_accuracy, c.bounds.standard_error) for ours, c in found]
    false, most = sum(over > errors * error for over, error in excess), max(excess)[0]
    return Claim(
        statement,
        "did not hold" if false else "held",
        f"It was over the redrawn accuracy by {errors:.2g} standard errors in {false} of "
        f"{len(found)} cells. At its highest it was {abs(100 * most):.2f} points "
        f"{'over' if most > 0 else 'under'}.",
    )


def _our_claims(results: Results) -> list[Claim]:
    cells = [cell for _, cell in results.cells()]
    sound = [(cell.bounds.bound, cell) for cell in cells]
    tight = [(ours, cell) for cell in cells if (ours := cell.bounds.tight_bound) is not None]
    # An exact bound is over a measured accuracy half the time. So the cells share the chance of a
    # false alarm that three standard errors would give to one.
    normal = NormalDist()
    shared = -normal.inv_cdf(normal.cdf(-_STANDARD_ERRORS) / max(1, len(tight)))
    return [
        _tighter("the tight bound", tight),
        _never_exceeds("the tight bound", tight, shared),
        _tighter("the repaired `bound`", sound),
        _never_exceeds("`bound`", sound, _STANDARD_ERRORS),
    ]


def _papers_claims(results: Results) -> list[Claim]:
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
        _choice_of_components(results),
        _judge(
            "The ResNet is better than Conv4",
            _backbone_pairs(results),
            "ResNet7 against Conv4, at the same training and test shots",
            claimed=1,
        ),
        _theorem_2(results),
    ]


def judge_by_dataset(results: Results) -> dict[str, list[Claim]]:
    """The paper's claims, on each data set alone."""
    return {
        name: _papers_claims(Results(outcomes=[o for o in results.outcomes if o.dataset == name]))
        for name in dict.fromkeys(outcome.dataset for outcome in results.outcomes)
    }


def judge_claims(results: Results) -> list[Claim]:
    """The paper's, and then ours. A data set that disagrees with the others is not outvoted."""
    verdicts = {claim[:2] for claims in judge_by_dataset(results).values() for claim in claims}
    return [
        claim._replace(verdict="depends on the data set")
        if {(claim.statement, "held"), (claim.statement, "did not hold")} <= verdicts
        else claim
        for claim in _papers_claims(results) + _our_claims(results)
    ]
