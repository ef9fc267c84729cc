"""`wfsl fit`."""

import dataclasses
import enum
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wfsl_ext._core.spelling import data_named
from wfsl_ext.cli.messages import say, say_json
from wfsl_ext.cli.options import STDOUT, AsJson, Overwrite, check_share, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import EncoderName, LabelledReading, Reading, with_reading_options
from wfsl_ext.errors import InputError
from wfsl_ext.report.formatting import as_typed, counted, percent, span

if TYPE_CHECKING:
    from wfsl_ext.classifiers.base import Classifier
    from wfsl_ext.classifiers.rows import Rows
    from wfsl_ext.cli.sources import Source


class Rule(str, enum.Enum):
    FEW_SHOT = "few-shot"
    PROTOTYPE = "prototype"


def _read_beside(first: "Source", path: Path, reading: Reading) -> "Source":
    """In the way that `predict` would read it, once the model is fitted on the `first` file."""
    from wfsl_ext.cli.sources import read_source

    if not isinstance(reading, LabelledReading):
        reading = dataclasses.replace(reading, text_column=None, label_column=None)
    is_encoded, dimensions = first.holds is not None, first.inputs.dimensions
    like_first: dict[str, Any] = {"remembered": first.remembered(), "may_be_embedded": is_encoded}
    return read_source(path, reading, is_encoded, dimensions, first.holds, **like_first).noted()


def _with_origins(source: "Source", rows: "Rows") -> "Rows":
    """A file's folder is left out, since a model may be handed to others."""
    import numpy as np

    from wfsl_ext.report.mistakes import origin

    if source.holds == "pictures":
        origins = [path.name for path in source.inputs.items]
    else:
        origins = [origin(source.path, row) for row in source.row_numbers.tolist()]
    return dataclasses.replace(rows, origins=np.array(origins))


def _facts(classifier: "Classifier", suggested: int) -> dict[str, Any]:
    estimate, named = getattr(classifier, "estimate_", None), getattr(classifier, "named_", ())
    return {
        "samples": len(classifier.duplicates_),
        "suggested": suggested,
        "duplicates": int(classifier.duplicates_.sum()),
        "dim": classifier.n_features_in_,
        "classes": classifier.classes_.tolist(),
        "counts": classifier.counts_.tolist(),
        "names": int(sum(named)),
        "unlabelled": getattr(classifier, "unlabelled_count_", 0),
        "estimate": estimate and dataclasses.asdict(estimate),
        "encoder": classifier.encoder_,
        "reject": classifier.reject,
        "unknown_label": classifier.unknown_label_,
    }


def _in_words(facts: dict[str, Any], noun: str, can_reject: bool) -> Iterator[str]:

    counts, encoder, unknown = facts["counts"], facts["encoder"] or {}, facts["unknown_label"]
    each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
    space = f"embedded by {encoder['name']}" if "name" in encoder else f"of width {facts['dim']:,}"
    classes, rows = counted(len(counts), "class"), counted(sum(counts), noun)
    yield f"{facts['model']}: {classes} from {rows} ({each} in each), {space}"
    if facts["rule"] == Rule.FEW_SHOT:
        names = f"the names of {counted(facts['names'], 'class')}" if facts["names"] else "no names"
        used, kind = facts["unlabelled"], f"unlabelled {noun}"
        yield f"It uses {names}, and {counted(used, kind) if used else f'no {kind}s'}."
    if strangers := facts["samples"] - sum(counts):
        yield f"It learns what to leave unanswered from {counted(strangers, noun)} of {unknown!r}."
    for count, kind in (facts["suggested"], "suggested"), (facts["duplicates"], "duplicate"):
        if count:
            some = counted(count, f"{kind} {noun}")
            yield f"It learns from {some} too, but with no credit in estimates and promises."
    if (reject := facts["reject"]) and not can_reject:
        yield f"It rejects nothing, since these are too few {noun}s for --reject {reject:g}."
    elif reject:
        yield (
            f"It answers {unknown!r} far from every class, and expects to lose at most "
            f"{as_typed(reject)} of true members that way."
        )
    if estimate := facts["estimate"]:
        yield (
            f"Its cross-validated accuracy is {percent(estimate['accuracy'], decimals=0)} (95% "
            f"interval {span(estimate['interval'], 0)}), on {noun}s like these, in this mix of "
            "classes. That is no promise."
        )
    elif facts["rule"] == Rule.FEW_SHOT:
        yield f"Its accuracy cannot be estimated until a class has two distinct {noun}s."


@with_reading_options
def fit(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            help="Labelled embeddings or, with --encoder, a table of texts or a folder of class "
            "folders. Several are joined.",
        ),
    ],
    out: Annotated[Path, file_option("MODEL", "The file to write, such as model.safetensors.")],
    encoder: EncoderName = None,
    unlabelled: Annotated[
        Path | None, option("FILE", "More inputs like these, with no need of labels.")
    ] = None,
    held_out: Annotated[
        Path | None, option("FILE", "Rows for certify, to keep out of the unlabelled ones.")
    ] = None,
    names: Annotated[
        Path | None, option("FILE", "Labels and their descriptions. Default: the labels' words.")
    ] = None,
    no_names: Annotated[bool, typer.Option("--no-names", help="Use no names.")] = False,
    rule: Annotated[
        Rule, typer.Option(help="The accurate rule, or the nearest mean.")
    ] = Rule.FEW_SHOT,
    reject: Annotated[
        float | None,
        option("A", "Answer 'unknown' far from every class, losing at most this share of members."),
    ] = None,
    unknown_label: Annotated[
        str | None,
        option("LABEL", "That answer, and the label of rows of no class. Default: unknown, or -1."),
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: LabelledReading,
) -> None:
    """Make a calibrated classifier from a few labelled rows of each class."""
    check_share("--reject", reject)
    if rule == Rule.PROTOTYPE and (unlabelled or names):
        raise InputError("--rule prototype uses neither --unlabelled nor --names")
    if rule == Rule.PROTOTYPE and unknown_label is not None and reject is None:
        raise InputError("with --rule prototype, --unknown-label needs --reject")
    if held_out and not unlabelled:
        raise InputError("--held-out only keeps rows out of --unlabelled; give them to certify")
    if names and no_names:
        raise InputError("give --names or --no-names, and not both")
    check_output(out, overwrite, [*files, reading.label_file, unlabelled, held_out, names], as_json)

    import numpy as np

    from wfsl_ext.cli.labels import descriptions_of, joined_labels, unknown_as_fitted
    from wfsl_ext.cli.sources import check_width, read_source
    from wfsl_ext.progress import Progress

    first = read_source(files[0], reading, encoder is not None).noted()
    sources = [
        first,
        *(_read_beside(first, file, reading.for_another_file()) for file in files[1:]),
    ]
    plain = reading.without_labels()
    extra_files = {"unlabelled": unlabelled, "held_out": held_out}
    extras = {name: _read_beside(first, path, plain) for name, path in extra_files.items() if path}
    labels, found = joined_labels(sources), first.encoder(encoder)
    descriptions = False if no_names else descriptions_of(names, first, labels)
    for source in [*sources, *extras.values()]:
        source.protect(found, out)
    parts = [_with_origins(source, source.rows(source.holds and found)) for source in sources]
    for file, part in zip(files, parts, strict=True):
        check_width(file, part, parts[0].vectors.shape[1], files[0])

    from wfsl_ext import FewShotClassifier, PrototypeClassifier
    from wfsl_ext.classifiers.rows import Rows

    for source in extras.values():
        if source.holds is None:
            check_width(source.path, source.rows(None), parts[0].vectors.shape[1], files[0])
    suggested = np.concatenate([source.suggested for source in sources])
    options: dict[str, Any] = {"encoder": found, "reject": reject}
    options["unknown_label"] = unknown_as_fitted(unknown_label, labels, first)
    classifier: Classifier
    aids: dict[str, Any] = {}
    if rule == Rule.PROTOTYPE:
        classifier = PrototypeClassifier(**options)
    else:
        classifier = FewShotClassifier(**options)
        aids |= {name: source.inputs.items for name, source in extras.items()}
        aids |= {"names": descriptions, "progress": Progress(shown=True)}
    with data_named(X=files[0], names=names or "the list of class names", **extra_files):
        classifier.fit(Rows.joined(parts), labels, suggested=suggested, **aids)
    classifier.encoder_ = (classifier.encoder_ or {}) | first.remembered() or None
    if first.inputs.dimensions:
        classifier.feature_names_in_ = np.array(first.inputs.dimensions, dtype=object)
    with writing(out, overwrite) as draft:
        classifier.save(draft)

    facts = {"model": str(out), "rule": rule.value} | _facts(classifier, int(suggested.sum()))
    if as_json:
        say_json(**facts)
        return
    model = shlex.quote("MODEL" if out == STDOUT else str(out))
    rows = shlex.quote(str(held_out or "HELD_OUT"))
    say(*_in_words(facts, first.noun, classifier.can_reject_))
    say(f"For a promise, label a random sample of real {first.noun}s, and run:")
    say(f"  wfsl certify {model} {rows} --error 0.1 --out certified.safetensors")
