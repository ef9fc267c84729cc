"""What to do next, as it follows from a report's numbers."""

import math

from wfsl_ext._core.spelling import argument
from wfsl_ext.classifiers.neighbour_map import LEAST_FOR_A_CLASS
from wfsl_ext.report.figures import Figures, HeldOut
from wfsl_ext.report.formatting import as_typed, counted, percent, quoted
from wfsl_ext.report.targets import Status, Target, falls_short, has_levelled, judge_targets

_MOST_STEPS = 2
# Fewer faulty rows than this share are left to the notes.
_HARMFUL_SHARE = 0.01
# More labels are planned for up to this many times the present ones.
_MOST_GROWTH = 20
# With more labelled points for each class, unlabelled ones add little.
_FEW_SHOTS = 20
# Two classes may be one if each loses this much to the other, for each query that it gets right.
_MERGE_RATIO = 1 / 3
# Among many classes with fewer points than this, some pair looks alike by luck.
_POINTS_TO_MERGE = 15
_MET = (Status.CERTIFIED, Status.LIKELY_MET)
_IN_REACH = {Status.IN_REACH: "should", Status.PERHAPS_IN_REACH: "may"}
_AGAIN = "and run the report again"


def _held_out_fault(held: HeldOut) -> str | None:
    harmful = max(1, _HARMFUL_SHARE * held.rows_given)
    if held.seen_rows == held.rows_given:
        return "Label some points that are not in the file, and hold out those instead."
    if held.unknown_rows == held.rows_given:
        return "Spell the labels alike in both files: none of the held-out labels is in the file."
    if held.seen_rows >= harmful:
        return f"Remove the {counted(held.seen_rows, 'held-out row')} that the file has, {_AGAIN}."
    if held.repeated_rows >= harmful:
        return f"Remove the {counted(held.repeated_rows, 'repeated held-out row')}, {_AGAIN}."
    if held.unknown_rows >= harmful:
        return (
            "Add the labels that the file lacks, or correct their spelling: they make "
            f"{percent(held.unknown_rows / held.rows_given)} of the held-out points wrong."
        )
    return None


def _fault(report: Figures) -> str | None:
    """A flaw in the data, which has to go before the figures can guide anything."""
    if report.certificate and (fault := _held_out_fault(report.certificate)):
        return fault
    if math.isnan(report.forecast.accuracy):
        return "Label at least two different points of each class, and five if you can."
    if report.duplicate_rows >= _HARMFUL_SHARE * report.samples:
        rows = counted(report.duplicate_rows, "duplicate row")
        return f"Remove the {rows}, since copies flatter the accuracy, {_AGAIN}."
    return None


def _at_chance(report: Figures) -> str | None:
    low, high = report.classifier.interval
    guessing = max(row.samples for row in report.per_class) / report.samples
    floor = max(low, report.certificate.lower if report.certificate else 0)
    if floor > guessing or report.forecast.interval[0] > 1 / report.ways:
        return None
    if high > (1 + guessing) / 2:
        return "Label more points of each class: these are too few to show that it beats guessing."
    return (
        "Check that the labels line up with the rows, and then try another embedding: these "
        f"points do not show that it beats guessing, which gets {percent(guessing)}."
    )


def _unlike_held_out(report: Figures) -> str | None:
    if not falls_short(report, report.classifier.interval[0]):
        return None
    return (
        "Add labelled points from the same source as the held-out ones, which fare worse than the "
        f"cross-validated {percent(report.classifier.accuracy)}. Their class mix may differ too."
    )


def _untested(report: Figures) -> str | None:
    held = report.certificate
    if not (held and held.classes_missing):
        return None
    classes = counted(held.classes_missing, "class")
    return f"Hold out points of every class, since the certificate leaves out {classes}."


def _outliers(report: Figures) -> str | None:
    if not report.forecast.heavy_tails:
        return None
    return "Look for outliers, or scale the embeddings to unit length: a few points lie far out."


def _merge(report: Figures) -> str | None:
    rule = report.classifier
    shares = {(pair.label, pair.mistaken_for): pair.share for pair in rule.most_confused}
    right = {row.label: row.accuracy for row in rule.per_class if row.samples >= _POINTS_TO_MERGE}
    for (label, other), share in shares.items():
        if label not in right or other not in right:
            continue
        back = shares.get((other, label), 0)
        mutual = share > _MERGE_RATIO * right[label] and back > _MERGE_RATIO * right[other]
        # Where every class does as badly, merging two of them cures nothing.
        stands_out = min(share, back) > (1 - rule.accuracy) * 2 / 3
        if mutual and stands_out and report.classes > 2:
            return (
                f"Merge {quoted(label)} and {quoted(other)} if they mean the same: they lose "
                f"{percent(share)} and {percent(back)} of their points to each other."
            )
    return None


def _falls_below(report: Figures, goal: Target) -> bool:
    """Cross-validation errs low, so a narrow miss alone is no reason for more labels."""
    is_sample = report.classifier.fitted_rows < report.samples
    has_enough = goal.need.more_labels == 0 and report.ways == report.classes
    if goal.status is Status.UNCLEAR and not report.tested and (is_sample or has_enough):
        return False
    return goal.status not in _MET and not goal.held_out


def _improve(report: Figures, goals: list[Target]) -> str | None:
    goal = next((goal for goal in goals if _falls_below(report, goal)), None)
    if goal is None:
        return None
    need, target = goal.need, as_typed(goal.need.accuracy)
    most = math.inf if report.target is not None else _MOST_GROWTH * report.samples
    if goal.status in _IN_REACH and need.more_labels and need.more_labels <= most:
        step = (
            f"Label about {counted(need.more_labels, 'more point')}, to have {need.shots:,} per "
            f"class, with which even the nearest mean {_IN_REACH[goal.status]} reach {target}."
        )
    elif has_levelled(report):
        return (
            f"For {target}, try a better embedding: it does no better than the nearest mean, which "
            f"unlimited labels would take to {percent(report.forecast.ceiling)}."
        )
    else:
        step = f"For {target}, label more points of each class, or compare other embeddings."
    if report.samples > _FEW_SHOTS * report.classes:
        return step
    return (
        f"{step} If you have {LEAST_FOR_A_CLASS * report.classes:,} or more points with no label, "
        f"first give them to `wfsl fit` as {argument('unlabelled')}."
    )


def _certify(report: Figures, goals: list[Target]) -> str | None:
    open_goals = [goal for goal in goals if goal.held_out]
    likely = [goal for goal in open_goals if goal.status is Status.LIKELY_MET]
    if open_goals:
        goal = likely[-1] if likely else open_goals[0]
        verb = "should" if likely else "could"
        target = as_typed(goal.need.accuracy)
        return f"About {goal.held_out:,} new held-out points {verb} certify {target}."
    if not report.certificate:
        return "Label some new points and hold them out, to certify the classifier."
    return None


def next_step(report: Figures) -> str:
    """One or two steps, the most useful first."""
    if urgent := _fault(report) or _unlike_held_out(report) or _at_chance(report):
        return urgent
    goals = [goal for goal in judge_targets(report) if report.target in (None, goal.need.accuracy)]
    improve = _improve(report, goals)
    cures = [_outliers(report), _merge(report), improve] if improve else []
    steps = [step for step in (_untested(report), *cures, _certify(report, goals)) if step]
    if steps:
        return " ".join(steps[:_MOST_STEPS])
    if goals[-1].status is Status.CERTIFIED:
        return f"Nothing more is needed for {as_typed(goals[-1].need.accuracy)}: it is certified."
    return "Use the classifier if the guarantee is enough. More held-out points would tighten it."
