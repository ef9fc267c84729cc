"""Rows and shots as a page shows them. A model only names its shots, so they must be found."""

import contextlib
import functools
import glob
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.cli.reading import Reading
from wfsl_ext.cli.sources import Source, read_source
from wfsl_ext.errors import InputError
from wfsl_ext.report.formatting import shortened
from wfsl_ext.report.html import Thumbnail
from wfsl_ext.report.mistakes import origin

_LONGEST_TEXT = 400
_SAME = 1e-3  # Of its length. An input that is embedded again moves by far less.


def shown_row(source: Source, row: int) -> str:
    item = source.inputs.items[row]
    if source.holds == "pictures":
        return Thumbnail(item)
    if source.holds == "texts":
        return shortened(" ".join(item.split()), _LONGEST_TEXT)
    return origin(source.path, source.row_numbers[row])


def shown_shots(
    classifier: Classifier, shots: Sequence[int], holds: str | None, folders: Sequence[Path]
) -> list[str]:
    """Each shot itself if it is in one of the `folders`, unchanged, and otherwise its name."""

    @functools.cache
    def texts_in(path: Path) -> list[str]:
        with contextlib.suppress(InputError):
            return read_source(path, Reading(), True, remembered=classifier.encoder_).inputs.items
        return []

    def candidates(name: str) -> Iterable[str | Path]:
        if holds == "pictures":  # In a class's folder, perhaps below one or two more.
            patterns = [f"{'*/' * depth}{glob.escape(Path(name).name)}" for depth in (1, 2, 3)]
            return (path for pattern in patterns for f in folders for path in f.glob(pattern))
        if holds != "texts" or not (match := re.fullmatch(r"([^/\\]+) row (\d+)", name)):
            return ()
        files, row = [f / match[1] for f in folders if (f / match[1]).exists()], int(match[2])
        return (text for file in files for text in texts_in(file)[row : row + 1])

    @functools.cache
    def shown(shot: int) -> str:
        name, point = str(classifier.origins_[shot]), classifier._points()[shot].numpy()
        for found in candidates(name):
            with contextlib.suppress(InputError):
                moved = np.linalg.norm(classifier._rows([found]).vectors[0].numpy() - point)
                if moved <= _SAME * np.linalg.norm(point):
                    is_text = isinstance(found, str)
                    return shortened(found, _LONGEST_TEXT) if is_text else Thumbnail(Path(found))
        return f"shot {name}" if name.isdecimal() else name

    return list(map(shown, shots))
