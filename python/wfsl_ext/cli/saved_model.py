"""Opens a saved classifier, and reads a file in the way that the classifier needs."""

import mimetypes
from pathlib import Path

from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.classifiers.saved_file import load
from wfsl_ext.cli.messages import note
from wfsl_ext.cli.reading import Reading
from wfsl_ext.cli.sources import check_width, holds_tables, read_source
from wfsl_ext.data.readers.texts import holds_arrays
from wfsl_ext.errors import InputError


def _is_named_as_a_picture(file: Path) -> bool:
    return (mimetypes.guess_type(file.name)[0] or "").startswith("image/")


class ModelAndFile:
    def __init__(self, model: Path, file: Path, reading: Reading, encoder: str | None) -> None:
        self.classifier: Classifier = load(model)
        names = getattr(self.classifier, "feature_names_in_", None)
        self.dimensions: list[str] | None = None if names is None else names.tolist()
        record = self.classifier.encoder_ or {}
        self._model, self._encoder = model, encoder or record.get("name")

        takes, is_encoded = record.get("takes"), self._encoder is not None
        if takes == "pictures" and file.is_file() and _is_named_as_a_picture(file):
            raise InputError(f"{file}: is one picture; give the folder that holds it")
        is_pictures = file.is_dir() and not holds_tables(file)
        if is_encoded and encoder is None and not is_pictures:
            is_encoded = not (
                reading.embedding_columns or holds_arrays(str(file), reading.choices())
            )
            if not is_encoded:
                note(f"{file} is read as embeddings that {self._encoder} made")
        if is_encoded and file.exists() and takes == ("texts" if is_pictures else "pictures"):
            wanted = "a table of texts" if takes == "texts" else "a folder of pictures"
            raise InputError(f"{file}: {model} was fitted on {takes}, so it needs {wanted}")
        self.source = read_source(file, reading, is_encoded, self.dimensions).noted()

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
