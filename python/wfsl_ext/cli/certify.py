"""`wfsl certify`."""

import dataclasses
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext._core.storage import write_text
from wfsl_ext.cli.messages import note, say, say_json, tell
from wfsl_ext.cli.options import AsJson, Model, Overwrite, check_share, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import LabelledReading, MovedEncoder, with_reading_options
from wfsl_ext.errors import EvidenceWarning, InputError
from wfsl_ext.report.formatting import as_typed, counted, percent, printable

if TYPE_CHECKING:
    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.cli.sources import Source
    from wfsl_ext.guarantees.certificate import Certificate
    from wfsl_ext.report.mistakes import Mistakes

_CLASSES_SHOWN = 20


def _in_words(certificate: "Certificate", model: Path, source: "Source") -> list[str]:
    left_out, noun = len(source) - certificate.samples, source.noun
    if left_out and not certificate.observed > 0:
        return [
            f"Nothing is certified: every {noun} of {source.path} that {model} gets right repeats "
            f"another, or one that it was fitted on. Label new {noun}s, and hold those out."
        ]
    lower = percent(certificate.lower, math.floor)  # A guarantee must not gain from its printing.
    repeats = f", leaving out {left_out:,} repeats that it gets right" if left_out else ""
    return [
        f"{model} is right on {certificate.observed:.1%} of "
        f"{counted(certificate.samples, f'held-out {noun}')}{repeats}.",
        f"Its accuracy on new {noun}s like these is at least {lower}, "
        f"at {as_typed(certificate.confidence)} confidence.",
    ]


def _page(opened: "ModelAndFile", model: Path, sentences: list[str], mistakes: "Mistakes") -> str:
    from wfsl_ext.cli.shown_rows import shown_row, shown_shots
    from wfsl_ext.report.mistakes_page import MOST_ROWS, render

    source, classifier, rows = opened.source, opened.classifier, mistakes.wrong_rows()[:MOST_ROWS]
    at_hand = list(dict.fromkeys(p.resolve() for p in (source.path.parent, model.parent, Path())))
    shots = shown_shots(
        classifier, mistakes.decisions.nearest[rows].tolist(), source.holds, at_hand
    )
    pairs = [(shown_row(source, row), shot) for row, shot in zip(rows, shots, strict=True)]
    title, sentences = printable(f"{model} on {source.path}"), list(map(printable, sentences))
    return render(title, sentences, mistakes, classifier.threshold_, pairs)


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
    out: Annotated[
        Path | None, file_option("MODEL", "Save the model with what these rows show.")
    ] = None,
    html: Annotated[Path | None, file_option("PAGE", "Write a web page of the mistakes.")] = None,
    confidence: Annotated[float, option("C", "The chance that each promise is true.")] = 0.95,
    encoder: MovedEncoder = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: LabelledReading,
) -> None:
    """Turn held-out labels into a promise about a classifier's answers."""
    check_share("--error", error)
    inputs = [model, file, reading.label_file]
    check_output(out, overwrite, inputs, as_json)
    check_output(html, overwrite, inputs, as_json, is_text=True, flag="--html")
    if out and html and out.resolve() == html.resolve():
        raise InputError("--out and --html name the same file")

    from rich.console import Console

    from wfsl_ext.cli.labels import held_out_labels
    from wfsl_ext.cli.saved_model import ModelAndFile
    from wfsl_ext.guarantees.certificate import as_confidence
    from wfsl_ext.report.mistakes import Mistakes
    from wfsl_ext.report.terminal import show_sections

    as_confidence(confidence)
    opened = ModelAndFile(model, file, reading, encoder)
    classifier, source = opened.classifier, opened.source
    source.require_random_sample()
    labels = held_out_labels(source, classifier)
    rows, noun = opened.rows(out), source.noun
    source.protect(None, html, "--html")
    warnings.simplefilter("ignore", EvidenceWarning)  # The results hold what was found.
    with data_named(X=file):
        certificate = classifier.certify(rows, labels, confidence=confidence)
        if error or out:
            classifier.fit_threshold(rows, labels, error=error, confidence=confidence)
    threshold = classifier.threshold_ if error else None
    mistakes = Mistakes.of(classifier, rows, labels, source.labels)
    sentences = _in_words(certificate, model, source)
    if threshold and classifier.certified_:
        sentences.append(str(threshold).replace("of inputs", f"of {noun}s"))
    sentences.append(f"This assumes that these {noun}s are a random sample of the real ones.")
    has_failed = out and not (classifier.certified_ and (threshold is None or threshold.answered))
    if out and not has_failed:
        with writing(out, overwrite) as draft:
            classifier.save(draft)
    if html:
        page = _page(opened, model, [*sentences, *certificate.notes], mistakes)
        with writing(html, overwrite) as draft:
            write_text(draft, page)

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
            per_class=[tally._asdict() for tally in mistakes.per_class()],
            by_threshold=mistakes.answered is not mistakes.has_class,
            confusions=[confusion._asdict() for confusion in mistakes.confusions()],
            model=None if has_failed else out and str(out),
        )
    else:
        say(*sentences)
        if out and not has_failed:
            kept = "that threshold, and with" if threshold else "no threshold, but with"
            say(f"{out}: the classifier with {kept} sets and confidences from these {noun}s")
        elif threshold and threshold.answered:
            note("the threshold is not saved; --out saves a model that has it")
        elif threshold is None and classifier.threshold_:
            note(f"the accuracy is for every {noun}, whether or not the threshold answers it")
        console = Console(markup=False, highlight=False, emoji=False)
        show_sections(mistakes.sections(_CLASSES_SHOWN), console)
    for remark in certificate.notes:
        note(remark)
    if has_failed:
        tell(f"{out} is not written" + f". {sentences[-2]}" * as_json)
        raise typer.Exit(1)
