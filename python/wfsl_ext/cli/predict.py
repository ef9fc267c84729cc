"""`wfsl predict`."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated, Any

from wfsl_ext.cli.audit import shift_in_words
from wfsl_ext.cli.messages import note, say, say_json
from wfsl_ext.cli.options import (
    STDOUT,
    AsJson,
    CsvOut,
    Model,
    Overwrite,
    UnlabelledFile,
    check_share,
    option,
)
from wfsl_ext.cli.outputs import check_output, distinct_names, print_json_rows, write_csv
from wfsl_ext.cli.reading import MovedEncoder, Reading, with_reading_options
from wfsl_ext.report.formatting import as_typed, counted

if TYPE_CHECKING:
    from wfsl_ext.classifiers.base import Classifier
    from wfsl_ext.classifiers.rows import Rows
    from wfsl_ext.cli.sources import Source
    from wfsl_ext.progress import Task

_OWN_COLUMNS = "label", "confidence", "set", "answered", "like"
_VALUES_AT_ONCE, _MOST_ROWS_AT_ONCE = 2**22, 2**14
_DECIMALS = 6
_ROWS_AUDITED = 2_000


def _blocks(classifier: "Classifier", rows: "Rows", error: float) -> Iterator[dict[str, list[Any]]]:
    """Our own columns of the output. Only one block of rows is in memory at a time."""
    classes, origins = classifier.classes_.tolist(), [*classifier.origins_.tolist(), None]
    step = max(1, min(_MOST_ROWS_AT_ONCE, _VALUES_AT_ONCE // sum(classifier.prototypes_.shape)))
    for start in range(0, len(rows), step):
        decided = classifier.decide(rows[start : start + step], set_error=error)
        columns = {
            "label": decided.label.tolist(),
            "confidence": decided.confidence.round(_DECIMALS).tolist(),
        }
        if decided.set is not None:
            columns["set"] = [list(itertools.compress(classes, s)) for s in decided.set.tolist()]
        if decided.answered is not None:
            columns["answered"] = decided.answered.tolist()
        yield columns | {"like": [origins[shot] for shot in decided.nearest.tolist()]}


def _notes(classifier: "Classifier", rows: "Rows", error: float | None, noun: str) -> list[str]:
    """What the columns' promises assume, and whether these rows look otherwise."""
    import numpy as np

    notes, like = [], f"if the {noun}s are like the held-out ones"
    if (threshold := classifier.threshold_) and threshold.answered:
        wrong = f"at most {as_typed(threshold.error)} of the answered are wrong"
        notes.append(f"at {as_typed(threshold.confidence)} confidence, {wrong}, {like}")
    if error:
        like = like if classifier.certified_ else f"if the {noun}s are drawn as the shots were"
        missed = f"on average, at most {as_typed(error)} of the sets miss a known class"
        notes.append(f"{missed}, {like}, and in the same mix of classes")
    if classifier.certified_:
        some = np.sort(np.random.default_rng(0).permutation(len(rows))[:_ROWS_AUDITED])
        notes += [shift_in_words(noun)] if classifier.audit(rows[some]).shifted else []
    return notes


def _lines(
    blocks: Iterable[dict[str, list[Any]]], source: "Source", tally: Counter[str], task: "Task"
) -> Iterator[tuple[Any, ...]]:
    for columns in blocks:
        start, count = tally["rows"], len(columns["label"])
        beside = source.inputs.beside_rows(range(start, start + count))
        yield from zip(*beside, *columns.values(), strict=True)
        tally.update(rows=count, answered=sum(columns.get("answered", ())))
        task.advance(count)


@with_reading_options
def predict(
    model: Model,
    file: UnlabelledFile,
    out: CsvOut = None,
    set_error: Annotated[
        float, option("A", "The share of sets that may miss the true class.")
    ] = 0.1,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Give each row a label, a confidence, and the shot that it is most like."""
    check_share("--set-error", set_error)
    check_output(out, overwrite, [model, file], as_json, is_text=True)
    out = None if out == STDOUT else out

    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.progress import Progress

    opened = ModelAndFile(model, file, reading, encoder)
    source, classifier, embedded = opened.source, opened.classifier, opened.rows(out)
    blocks = _blocks(classifier, embedded, set_error)
    first, tally = next(blocks), Counter[str]()  # Any failure comes before the header is out.
    notes = _notes(classifier, embedded, set_error if "set" in first else None, source.noun)
    facts = {"samples": len(source), "error": set_error, "notes": notes}
    header = [*distinct_names([name for name, _ in source.inputs.beside], _OWN_COLUMNS), *first]
    # A bar would take over standard output, so it is drawn only while a file is written.
    with Progress(shown=True, bars=out is not None).task("wfsl: predicting", len(source)) as task:
        rows = _lines(itertools.chain([first], blocks), source, tally, task)
        if as_json and out is None:
            print_json_rows("predictions", header, rows, **facts)
        else:
            write_csv(out, overwrite, header, rows)
    for remark in notes:
        note(remark)
    if out is None:
        return
    answered = tally["answered"] if "answered" in first else None
    if as_json:
        say_json(out=str(out), answered=answered, **facts)
    else:
        share = "" if answered is None else f", of which {answered:,} answered"
        say(f"{out}: {counted(len(source), source.noun)}{share}")
