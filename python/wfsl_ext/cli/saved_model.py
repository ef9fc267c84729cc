"""Opens a saved classifier, and reads a file in the way that the classifier needs."""

import dataclasses
from pathlib import Path

from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.classifiers.saved_file import load
from wfsl_ext.cli.messages import note
from wfsl_ext.cli.reading import LabelledReading, Reading
from wfsl_ext.cli.sources import check_width, is_for_pictures, read_source
from wfsl_ext.data.readers.labels import has_twins
from wfsl_ext.encoders.found_model import Takes
from wfsl_ext.errors import InputError


class ModelAndFile:
    def __init__(self, model: Path, file: Path, reading: Reading, encoder: str | None) -> None:
        self.classifier: Classifier = load(model)
        names = getattr(self.classifier, "feature_names_in_", None)
        self.dimensions: list[str] | None = None if names is None else names.tolist()
        record = self.classifier.encoder_ or {}
        self._model, self._encoder = model, encoder or record.get("name")

        if record.get("takes") == "texts" and is_for_pictures(file):
            raise InputError(f"{file}: {model} was fitted on texts, so it needs a table of texts")
        if isinstance(reading, LabelledReading) and has_twins(self.classifier.classes_):
            reading = dataclasses.replace(reading, merge_labels=False)
        is_own = encoder is None and self._encoder is not None
        is_encoded = self._encoder is not None and not (is_own and reading.embedding_columns)
        after: Takes | None = "pictures" if record.get("takes") == "pictures" else None
        self.source = read_source(
            file,
            reading,
            is_encoded,
            self.dimensions,
            after,
            remembered=record,
            may_be_embedded=is_own,
        ).noted()
        if is_own and self.source.holds is None:
            note(f"{file} is read as embeddings that {self._encoder} made")

    def rows(self, out: Path | None) -> Rows:
        record = self.classifier.encoder_ or {}
        if encoder := self.source.encoder(self._encoder, record):
            if "name" in record:
                self.classifier.set_encoder(encoder)  # A new copy knows the new place.
            else:
                note(f"{self._model} names no encoder, so this one cannot be checked against it")
        self.source.protect(encoder, out)
        rows = self.source.rows(encoder)
        check_width(self.source.path, rows, self.classifier.n_features_in_, self._model)
        return rows
