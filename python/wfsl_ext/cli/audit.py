"""`wfsl audit`."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext.cli.messages import note, say, say_json
from wfsl_ext.cli.options import AsJson, Model
from wfsl_ext.cli.reading import LabelledReading, MovedEncoder, with_reading_options
from wfsl_ext.errors import InputError
from wfsl_ext.report.formatting import as_typed, counted

if TYPE_CHECKING:
    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.guarantees.audit import Audit
    from wfsl_ext.guarantees.threshold import Threshold


def shift_in_words(noun: str) -> str:
    return (
        f"The {noun}s have shifted: it is less sure of them than of the held-out ones, so its "
        "promises may not hold. Look for a new topic among the least confident, label a random "
        "sample, and fit and certify again."
    )


def _in_words(found: "Audit", threshold: "Threshold | None", noun: str) -> Iterator[str]:
    before = f", against {threshold.share:.0%} of the held-out ones" if threshold else ""
    share = f"{found.answered / found.samples:.0%}{before}"
    yield f"It answers {found.answered:,} of {counted(found.samples, noun)} ({share})."
    if found.wrong is not None:
        yield f"Wrong answers: {found.wrong:,} ({found.wrong / max(1, found.answered):.1%})."
    if threshold is None:
        yield "It has no threshold, so there is no promise to check."
    elif found.wrong is None:
        yield "The promise is unclear: only labels can check it."
    else:
        sure = f"at {as_typed(threshold.confidence)} confidence"
        error = f"{as_typed(threshold.error)} of its answers are wrong"
        yield {
            "holds": f"The promise holds: {sure}, at most {error}.",
            "broken": f"The promise is broken: {sure}, more than {error}. Certify it again.",
            "unclear": f"The promise is unclear: it takes more labels to tell if over {error}.",
        }[found.verdict]
    yield {
        True: shift_in_words(noun),
        False: f"No shift was found in the {noun}s, which is no proof that there is none.",
        None: "It kept nothing of its held-out rows, so certify it again to look for a shift.",
    }[found.shifted]


def _audited(opened: "ModelAndFile", model: Path) -> "Audit":
    from wfsl_ext.cli.labels import held_out_labels

    classifier, source = opened.classifier, opened.source
    if not (classifier.certified_ or classifier.threshold_):
        raise InputError(f"{model}: promises nothing; save one with wfsl certify --out")
    source.require_random_sample()
    has_labels = isinstance(source.reading, LabelledReading)
    labels = held_out_labels(source, classifier) if has_labels else None
    with data_named(X=source.path):
        return classifier.audit(opened.rows(None), labels)


@with_reading_options
def audit(
    model: Model,
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A random sample of new rows, with or without labels."),
    ],
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    *,
    reading: LabelledReading,
) -> None:
    """Check a certified model on new rows. The status is 1 if they break its promise or shift."""
    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.cli.suggested_table import are_own_answers
    from wfsl_ext.data.readers.names import is_label

    try:
        opened = ModelAndFile(model, file, reading, encoder)
        found = _audited(opened, model)
    except InputError as error:
        if reading.label_column or reading.label_file or reading.labels_key:
            raise
        opened = ModelAndFile(model, file, reading.without_labels(), encoder)
        columns = dict(opened.source.inputs.beside)
        if are_own_answers([*columns]):
            columns = {"label": columns.get("input_label", [])}
        if any(is_label(name) and any(cells) for name, cells in columns.items()):
            raise
        found = _audited(opened, model)
        note(f"no labels are read: {error}")
    classifier, source = opened.classifier, opened.source
    if as_json:
        say_json(**dataclasses.asdict(found))
    else:
        say(*_in_words(found, classifier.threshold_, source.noun))
    if found.verdict == "broken" or found.shifted:
        raise typer.Exit(1)
