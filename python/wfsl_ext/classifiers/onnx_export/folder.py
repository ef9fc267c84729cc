"""The files of an export, which are written only once they answer as the classifier does."""

import dataclasses
import importlib.util
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from wfsl_ext._core.rows import spaced
from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import (
    Format,
    PathLike,
    refuse_existing,
    temporary_folder,
    write_together,
)
from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.onnx_export.graph import OUTPUTS, OnEmbeddings, OnTokens, traced
from wfsl_ext.classifiers.onnx_export.tokenizer import tokenizer_file
from wfsl_ext.encoders.libraries import library_call
from wfsl_ext.errors import InputError

FORMAT = Format("wfsl-export", 1)

_TOLERANCE, _ROWS_TRIED = 1e-3, 32
_TEXTS_TRIED = [
    "Where is my order? It's LATE, and cost $12.50!",
    "  thanks\n",
    "",
    "Grüße, ¿qué tal? Привет, 你好 🙂",
    "A text that goes on for longer than the encoder reads. " * 200,
]
_Feed = dict[str, NDArray[Any]]


def _vectors(classifier: Classifier) -> NDArray[np.float32]:
    """Some shots, points between them, and far ones."""
    points = classifier._points().double()
    some = points[spaced(len(points), _ROWS_TRIED)]
    mixed = [some.lerp(some.roll(1, 0), share) for share in (0, 0.2, 0.4, -3)]
    return torch.cat(mixed).float().numpy()


def _tokens(tokenizer_json: str, texts: list[str]) -> _Feed:
    from tokenizers import Tokenizer

    found = Tokenizer.from_str(tokenizer_json).encode_batch(texts)
    ids, masks = [one.ids for one in found], [one.attention_mask for one in found]
    return {"input_ids": np.array(ids, np.int64), "attention_mask": np.array(masks, np.int64)}


def _check(graph: Path, feed: _Feed, classifier: Classifier, inputs: Any) -> None:
    """A row may fall on either side of a tie, or of the cutoff."""
    import onnxruntime

    label, confidence, answered = onnxruntime.InferenceSession(graph).run(OUTPUTS, feed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of the long text, which is ours.
        rows, threshold = classifier._rows(inputs), classifier.threshold_
    readers = (lambda r: r.given), classifier._confidence, lambda r: r.gap / r.top.abs()
    given, expected, leads = classifier._read(rows.vectors, *readers)
    places = np.append(np.flatnonzero(classifier.counts_), -1)
    differs = (label != places[given]) & (leads > _TOLERANCE)
    differs |= ~(abs(confidence - expected) <= _TOLERANCE)
    if threshold:
        is_clear = abs(expected - threshold.cutoff) > _TOLERANCE
        differs |= is_clear & (answered != classifier._answered(rows, label, expected))
    if differs.any():
        raise ValueError(f"the graph differs from it on {differs.sum()} of {len(differs)} inputs")


def _record(classifier: Classifier, inputs: list[str]) -> dict[str, Any]:
    threshold = classifier.threshold_
    return {
        "inputs": inputs,
        "classes": classifier.classes_.tolist(),
        "unknown_label": np.array(classifier.unknown_label_).tolist(),
        "promise": threshold and {**dataclasses.asdict(threshold), "sentence": str(threshold)},
        "encoder": Path((classifier.encoder_ or {}).get("name", "")).name or None,
        "feature_names": list(getattr(classifier, "feature_names_in_", ())) or None,
    }


def export(
    classifier: Classifier,
    folder: PathLike,
    *,
    on_embeddings: bool = False,
    overwrite: bool = False,
) -> list[Path]:
    """Writes a fitted classifier as an ONNX graph, after checking that it answers alike.

    It needs the extra `onnx`. The graph holds the fitted embeddings, as a saved classifier does.

    Args:
        classifier: either rule. With a text encoder the graph takes `input_ids` and
            `attention_mask`, and otherwise `embeddings`, in float32.
        folder: gets `model.onnx`, `model.json` and, for texts, `tokenizer.json`.
        on_embeddings: leaves a text encoder out of the graph.
        overwrite: replaces those files.

    Returns:
        The paths of the files.

    Example:
        >>> import onnxruntime, wfsl_ext
        >>> model = wfsl_ext.FewShotClassifier().fit([[0.0], [9.0]], ["cat", "dog"])
        >>> graph, _ = wfsl_ext.export(model, "served")
        >>> onnxruntime.InferenceSession(graph).run(["label"], {"embeddings": [[8.0]]})[0].tolist()
        [1]
    """
    check_is_fitted(classifier)
    if not all(map(importlib.util.find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError('an export needs the extra onnx: pip install "wfsl_ext[onnx]"')
    if not classifier._promises.can_be_traced:
        raise InputError(
            "rejection cannot be exported with reject_scope='class', or as release 0.2 stored it, "
            "so fit the classifier again with the default scope"
        )
    reads_texts = (classifier.encoder_ or {}).get("takes") == "texts" and not on_embeddings
    for name in [] if overwrite else ["model.onnx", "model.json", "tokenizer.json"]:
        refuse_existing(Path(folder) / name)
    advice = f" (pass {keyword('on_embeddings', True)} to leave its encoder out)" * reads_texts
    model: Any = classifier._fitted_encoder().model().loaded("cpu") if reads_texts else None
    with temporary_folder() as draft, library_call(f"cannot export this classifier{advice}"):
        module: torch.nn.Module = OnEmbeddings(classifier)
        inputs: Any = _vectors(classifier)
        feed = example = {"embeddings": inputs}
        if reads_texts:
            (draft / "tokenizer.json").write_text(settings := tokenizer_file(model), "utf-8")
            inputs = _TEXTS_TRIED + [
                str(label) for label in classifier.classes_[: _ROWS_TRIED // 2]
            ]
            feed, example = _tokens(settings, inputs), _tokens(settings, _TEXTS_TRIED[:3])
            module = OnTokens(classifier, model.network, int(example["attention_mask"][2].sum()))
        program = traced(module, {name: torch.tensor(array) for name, array in example.items()})
        program.save(draft / "model.onnx", external_data=False)
        _check(draft / "model.onnx", feed, classifier, inputs)
        FORMAT.write(draft / "model.json", _record(classifier, list(feed)))
        paths = sorted(draft.iterdir(), key=lambda path: (path.suffix == ".json", path.name))
        contents = {Path(folder) / path.name: path.read_bytes() for path in paths}
    write_together(contents, overwrite=overwrite)
    return list(contents)
