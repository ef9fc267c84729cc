"""`wfsl certify`."""

import dataclasses
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext.cli.messages import counted, exact_percent, note, rounded_down, say, say_json
from wfsl_ext.cli.options import AsJson, Model, Overwrite, check_share, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import LabelledReading, MovedEncoder, with_reading_options
from wfsl_ext.errors import EvidenceWarning, InputError

if TYPE_CHECKING:
    from wfsl_ext.cli.sources import Source
    from wfsl_ext.guarantees.certificate import Certificate


def _in_words(certificate: "Certificate", model: Path, source: "Source") -> list[str]:
    left_out, noun = len(source) - certificate.samples, source.noun
    if left_out and not certificate.observed > 0:
        return [
            f"Nothing is certified: every {noun} of {source.path} that {model} gets right repeats "
            f"another, or one that it was fitted on. Label new {noun}s, and hold those out."
        ]
    repeats = f", leaving out {left_out:,} repeats that it gets right" if left_out else ""
    return [
        f"{model} is right on {certificate.observed:.1%} of "
        f"{counted(certificate.samples, f'held-out {noun}')}{repeats}.",
        f"Its accuracy on new {noun}s like these is at least {rounded_down(certificate.lower)}, "
        f"at {exact_percent(certificate.confidence)} confidence.",
    ]


@with_reading_options
def certify(
    model: Model,
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Labelled rows that fit never saw: a random sample of real ones."
        ),
    ],
    error: Annotated[
        float | None, option("A", "Also find where to answer, with at most this share wrong.")
    ] = None,
    out: Annotated[Path | None, file_option("MODEL", "Save the model with that threshold.")] = None,
    confidence: Annotated[float, option("C", "The chance that each promise is true.")] = 0.95,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: LabelledReading,
) -> None:
    """Turn held-out labels into a promise about a classifier's answers."""
    check_share("--error", error)
    if out is not None and error is None:
        raise InputError("--out saves a model with a threshold, so it needs --error, such as 0.05")
    check_output(out, overwrite, [model, file, reading.label_file], as_json)

    from wfsl_ext.cli.labels import held_out_labels
    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.guarantees.certificate import as_confidence

    as_confidence(confidence)
    opened = ModelAndFile(model, file, reading, encoder)
    classifier, source = opened.classifier, opened.source
    source.require_random_sample()
    labels = held_out_labels(source, classifier)
    rows = opened.rows(out)
    warnings.simplefilter("ignore", EvidenceWarning)  # The results hold what was found.
    with data_named(X=file):
        certificate = classifier.certify(rows, labels, confidence=confidence)
        if error is not None:
            classifier.fit_threshold(rows, labels, error=error, confidence=confidence)
    threshold = None if error is None else classifier.threshold_
    if out is not None:
        with writing(out, overwrite) as draft:
            classifier.save(draft)

    if as_json:
        say_json(
            lower=certificate.lower,
            observed=certificate.observed,
            samples=certificate.samples,
            confidence=confidence,
            unknown_rows=certificate.unknown_rows,
            missing_classes=certificate.missing_classes,
            notes=certificate.notes,
            threshold=threshold and dataclasses.asdict(threshold) | {"share": threshold.share},
            model=out and str(out),
        )
    else:
        say(*_in_words(certificate, model, source))
        if threshold is not None:
            say(str(threshold).replace("of inputs", f"of {source.noun}s"))
        if out is not None:
            useless = "" if threshold and threshold.answered else ", which answers nothing"
            say(f"{out}: the classifier with that threshold{useless}")
        elif threshold is not None and threshold.answered:
            note("the threshold is not saved; --out saves a model that has it")
        elif threshold is None and classifier.threshold_ is not None:
            note(f"this is for every {source.noun}, whether or not the threshold answers it")
    for remark in certificate.notes:
        note(remark)
