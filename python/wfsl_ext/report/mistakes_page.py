"""The page of `wfsl certify`: the promise, what answering more would cost, and the wrong rows."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from wfsl_ext.guarantees.threshold import Threshold
from wfsl_ext.report.formatting import percent, shown
from wfsl_ext.report.html import page
from wfsl_ext.report.mistakes import Mistakes
from wfsl_ext.report.plots import BLUE, GREY, ORANGE, drawn
from wfsl_ext.report.sections import Section

MOST_ROWS = 200
_MOST_POINTS = 500


def _share_against_error(mistakes: Mistakes, threshold: Threshold | None, axes: Axes) -> None:
    confidence = mistakes.decisions.confidence[mistakes.has_class]
    order = np.argsort(-confidence)
    # A cutoff cannot part rows of equal confidence.
    answers = np.flatnonzero(np.diff(confidence[order], append=-1)) + 1
    answers = answers[:: -max(1, len(answers) // _MOST_POINTS)]
    errors = mistakes.is_wrong[mistakes.has_class][order].cumsum()[answers - 1] / answers
    axes.plot(answers / len(mistakes.labels), errors, color=BLUE, label="on these rows")
    if threshold:
        axes.axhline(threshold.error, color=GREY, linestyle="--", label="the error asked for")
    if threshold and threshold.answered:
        place = mistakes.answered.mean(), mistakes.is_wrong[mistakes.answered].mean()
        axes.plot(*place, "o", color=ORANGE, label="the threshold")
    axes.set(xlabel="share answered", ylabel="share of the answers that are wrong", xlim=(0, 1.01))
    axes.set_ylim(0, max(axes.get_ylim()[1], 0.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(alpha=0.25)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def render(
    title: str,
    sentences: Sequence[str],
    mistakes: Mistakes,
    threshold: Threshold | None,
    pairs: Sequence[tuple[str, str]],
) -> str:
    """`pairs` show the first of the wrong rows, each with the shot that it was most like."""
    decisions, wrong = mistakes.decisions, mistakes.wrong_rows()
    rows = [
        (
            given,
            shown(mistakes.labels[row]),
            shown(decisions.label[row]),
            shot,
            percent(decisions.confidence[row], decimals=0),
            "yes" if mistakes.answered[row] else "no",
        )
        for row, (given, shot) in zip(wrong, pairs, strict=False)
    ]
    some = f"{len(rows):,} of {len(wrong):,}, " if len(rows) < len(wrong) else ""
    meaning = f"{some}the surest first, each with the nearest shot of the class that it was given"
    header = (
        "row",
        "its class",
        "the class given",
        "the shot that it is most like",
        "confidence",
        "answered",
    )
    curve = "as the cutoff falls; a promise leaves a margin for chance, so it stops early"
    sections = [
        Section("", "", [(sentence,) for sentence in sentences], "verdict"),
        Section("Answers against errors", curve, plot="answers"),
        *mistakes.sections(),
        *[Section("Wrong rows", meaning, rows, "pairs", header, label_columns=4)] * bool(rows),
    ]
    return page(
        title, sections, lambda _: drawn(partial(_share_against_error, mistakes, threshold))
    )
