"""`wfsl fit`."""

from pathlib import Path
from typing import Annotated

import typer

from wfsl_ext.cli.messages import counted, exact_percent, say, say_json
from wfsl_ext.cli.options import AsJson, Overwrite, check_share, file_option, option
from wfsl_ext.cli.outputs import check_output, writing
from wfsl_ext.cli.reading import EncoderName, LabelledReading, with_reading_options
from wfsl_ext.errors import InputError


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
    reject: Annotated[
        float | None,
        option("A", "Answer 'unknown' far from every class, losing at most this share of members."),
    ] = None,
    unknown_label: Annotated[
        str | None, option("LABEL", "That answer. Default: unknown, or -1 among numbers.")
    ] = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    *,
    reading: LabelledReading,
) -> None:
    """Make a calibrated classifier from a few labelled rows of each class."""
    check_share("--reject", reject)
    if unknown_label is not None and reject is None:
        raise InputError("--unknown-label is the answer for a rejected row, so it needs --reject")
    check_output(out, overwrite, [*files, reading.label_file], as_json)

    import numpy as np

    from wfsl_ext.cli.labels import joined_labels, typed_label
    from wfsl_ext.cli.sources import check_width, read_source

    is_encoded = encoder is not None
    first = read_source(files[0], reading, is_encoded).noted()
    dimensions = first.inputs.dimensions
    sources = [first] + [
        read_source(file, reading.for_another_file(), is_encoded, dimensions, first.holds).noted()
        for file in files[1:]
    ]
    labels, found = joined_labels(sources), first.encoder(encoder)
    for source in sources:
        source.protect(found, out)
    parts = [source.rows(found) for source in sources]
    width = parts[0].vectors.shape[1]
    for file, part in zip(files, parts, strict=True):
        check_width(file, part, width, files[0])

    from wfsl_ext.classifiers.prototype import PrototypeClassifier
    from wfsl_ext.classifiers.rows import Rows

    suggested = np.concatenate([source.suggested for source in sources])
    classifier = PrototypeClassifier(
        encoder=found, reject=reject, unknown_label=typed_label(unknown_label, labels)
    ).fit(Rows.joined(parts), labels, suggested=suggested)
    classifier.encoder_ = (classifier.encoder_ or {}) | first.remembered() or None
    if dimensions:
        classifier.feature_names_in_ = np.array(dimensions, dtype=object)
    with writing(out, overwrite) as draft:
        classifier.save(draft)

    counts, repeats = classifier.counts_.tolist(), int(classifier.duplicates_.sum())
    if as_json:
        say_json(
            model=str(out),
            samples=len(labels),
            suggested=int(suggested.sum()),
            duplicates=repeats,
            dim=width,
            classes=classifier.classes_.tolist(),
            counts=counts,
            encoder=classifier.encoder_,
            reject=reject,
            unknown_label=classifier.unknown_label_,
        )
        return
    each = f"{min(counts):,}" + (f" to {max(counts):,}" if max(counts) > min(counts) else "")
    say(
        f"{out}: {counted(len(counts), 'class')} from {counted(len(labels), first.noun)} "
        f"({each} in each), "
        + (f"embedded by {found.model().name}" if found else f"of width {width:,}")
    )
    for count, kind in (int(suggested.sum()), "suggested"), (repeats, "duplicate"):
        if count:
            some = counted(count, f"{kind} {first.noun}")
            say(f"It learns from {some} too, but gives them no credit in confidences and promises.")
    if reject is not None and not classifier.can_reject_:
        say(f"It rejects nothing, since these are too few {first.noun}s for --reject {reject:g}.")
    elif reject is not None:
        say(
            f"It answers {classifier.unknown_label_!r} far from every class, and expects to lose "
            f"at most {exact_percent(reject)} of true members that way."
        )
