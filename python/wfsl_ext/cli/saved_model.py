"""Opens a saved classifier, and reads a file in the way that the classifier needs."""

import mimetypes
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from wfsl_ext.analysis.classifier import PrototypeClassifier
from wfsl_ext.cli.messages import tell
from wfsl_ext.cli.reading import Reading
from wfsl_ext.cli.sources import Source, check_width, holds_tables, read_source
from wfsl_ext.data.readers.texts import holds_arrays
from wfsl_ext.encoders import Encoder, reopen_encoder
from wfsl_ext.errors import InputError
from wfsl_ext.progress import Progress


def _is_named_as_a_picture(file: Path) -> bool:
    return (mimetypes.guess_type(file.name)[0] or "").startswith("image/")


class SavedModel:
    def __init__(self, path: Path, encoder_name: str | None) -> None:
        self._path, self._encoder_name = path, encoder_name
        self.classifier = PrototypeClassifier.load(path)
        record = self.classifier.encoder_ or {}
        self._record = record if "name" in record else None  # A program may keep anything there.
        names = getattr(self.classifier, "feature_names_in_", None)
        self.dimensions: list[str] | None = None if names is None else names.tolist()

    def read(self, file: Path, reading: Reading) -> Source:
        is_encoded = self._encoder_name is not None
        takes = (self._record or {}).get("takes")
        if takes == "pictures" and file.is_file() and _is_named_as_a_picture(file):
            raise InputError(f"{file}: is one picture; give the folder that holds it")
        is_pictures = file.is_dir() and not holds_tables(file)
        if self._record and not is_encoded:
            is_encoded = is_pictures or not (
                reading.embedding_columns or holds_arrays(str(file), reading.choices())
            )
            if not is_encoded:
                tell(f"note: {file} is read as embeddings that {self._record['name']} made")
        if is_encoded and file.exists() and takes == ("texts" if is_pictures else "pictures"):
            wanted = "a table of texts" if takes == "texts" else "a folder of pictures"
            raise InputError(f"{file}: {self._path} was fitted on {takes}, so it needs {wanted}")
        return read_source(file, reading, is_encoded, self.dimensions).noted()

    def embed(self, source: Source, out: Path | None) -> NDArray[Any]:
        encoder = self._encoder(source)
        source.protect(encoder, out)
        embeddings = source.embeddings(encoder)
        check_width(source.path, embeddings, self.classifier.n_features_in_, self._path)
        return embeddings

    def _encoder(self, source: Source) -> Encoder | None:
        if source.holds is None:
            return None
        if self._record is None:
            tell(f"note: {self._path} names no encoder, so this one cannot be checked against it")
            return source.encoder(self._encoder_name)
        name = self._encoder_name or self._record["name"]
        if self._encoder_name is None and Path(name).is_absolute() and not Path(name).exists():
            raise InputError(
                f"{self._path}: its encoder was at {name}, which is gone; say where it is now "
                "with --encoder"
            )
        encoder = reopen_encoder(self._record, source.holds, Progress(shown=True), name)
        self.classifier.encoder_ = (
            self._record | encoder.record()
        )  # A new copy knows the new place.
        return encoder
