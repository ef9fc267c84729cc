"""`wfsl predict`."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from wfsl_ext.cli.messages import counted, say, say_json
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

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from wfsl_ext.analysis.classifier import PrototypeClassifier
    from wfsl_ext.cli.sources import Source
    from wfsl_ext.progress import Task

_OWN_COLUMNS = "label", "confidence", "set", "answered"
_VALUES_AT_ONCE, _MOST_ROWS_AT_ONCE = 2**22, 2**14
_DECIMALS = 6


def _answers(
    classifier: "PrototypeClassifier",
    embeddings: "NDArray[Any]",
    source: "Source",
    error: float,
    tally: Counter[str],
    task: "Task",
) -> Iterator[tuple[Any, ...]]:
    """The output's rows. Only one block of them is in memory at a time."""
    classes, blank = classifier.classes_.tolist(), source.blank_rows()
    per_row = len(classes) + embeddings.shape[1]
    step = max(1, min(_MOST_ROWS_AT_ONCE, _VALUES_AT_ONCE // per_row))
    for start in range(0, len(embeddings), step):
        block = embeddings[start : start + step]
        sets = classifier.predict_set(block, error).tolist()
        columns: list[list[Any]] = [
            *source.inputs.beside_rows(range(start, start + len(block))),
            classifier.predict(block).tolist(),
            classifier.confidence(block).round(_DECIMALS).tolist(),
            [list(itertools.compress(classes, is_member)) for is_member in sets],
        ]
        if classifier.threshold_ is not None:
            # No held-out text was empty, so the promise does not cover one.
            answers = enumerate(classifier.answers(block).tolist(), start)
            columns.append([answer and row not in blank for row, answer in answers])
            tally["answered"] += sum(columns[-1])
        yield from zip(*columns, strict=True)
        task.advance(len(block))


@with_reading_options
def predict(
    model: Model,
    file: UnlabelledFile,
    out: CsvOut = None,
    error: Annotated[float, option("A", "The share of sets that may miss the true class.")] = 0.1,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Give each row a label, a confidence and a set of likely classes."""
    check_share("--error", error)
    check_output(out, overwrite, [model, file], as_json, is_text=True)
    out = None if out == STDOUT else out

    from wfsl_ext.cli.saved_model import SavedModel
    from wfsl_ext.progress import Progress

    saved = SavedModel(model, encoder)
    source = saved.read(file, reading)
    embeddings = saved.embed(source, out)
    has_threshold, tally = saved.classifier.threshold_ is not None, Counter[str]()
    header = distinct_names([name for name, _ in source.inputs.beside], _OWN_COLUMNS)
    header += _OWN_COLUMNS if has_threshold else _OWN_COLUMNS[:-1]
    # A bar would take over standard output, so it is drawn only while a file is written.
    with Progress(shown=True, bars=out is not None).task("wfsl: predicting", len(source)) as task:
        answers = _answers(saved.classifier, embeddings, source, error, tally, task)
        # A classifier that cannot answer must fail before the header is out.
        rows = itertools.chain([next(answers)], answers)
        if as_json and out is None:
            print_json_rows("predictions", header, rows, samples=len(source), error=error)
        else:
            write_csv(out, overwrite, header, rows)
    if out is None:
        return
    answered = tally["answered"] if has_threshold else None
    if as_json:
        say_json(out=str(out), samples=len(source), error=error, answered=answered)
    else:
        share = "" if answered is None else f", of which {answered:,} answered"
        say(f"{out}: {counted(len(source), source.noun)}{share}")
