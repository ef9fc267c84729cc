"""The accurate rule, which learns from the single shots, the classes' names and unlabelled rows."""

import math
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import _num_samples, check_is_fitted
from torch import Tensor

from wfsl_ext._core.arguments import as_floats
from wfsl_ext._core.listing import name_some
from wfsl_ext._core.rows import row_blocks, spaced
from wfsl_ext._core.spelling import data_name
from wfsl_ext._core.units import unit_of
from wfsl_ext.classifiers import neighbour_map
from wfsl_ext.classifiers.base import Classifier
from wfsl_ext.classifiers.estimator import SCALE
from wfsl_ext.classifiers.inputs import raw_inputs
from wfsl_ext.classifiers.kernel_scores import KernelScores, learn, with_even_lengths
from wfsl_ext.classifiers.learner import Learned
from wfsl_ext.classifiers.names import are_worth_using
from wfsl_ext.classifiers.rows import Rows
from wfsl_ext.errors import InputError, warn_of
from wfsl_ext.guarantees.calibration import confidence_scale, one_shot_scale
from wfsl_ext.guarantees.copies.evidence import Mask
from wfsl_ext.guarantees.copies.held_out import Compared
from wfsl_ext.guarantees.copies.texts import from_own_digests
from wfsl_ext.guarantees.estimate import Estimate, cross_validated
from wfsl_ext.guarantees.swap.promises import ShotPromises
from wfsl_ext.ops.distances import distances
from wfsl_ext.progress import Progress

# In units. A coordinate beyond this is as good as infinite, and its square fits in float32.
_FARTHEST = 2.0**40
_ROWS_MEASURED = 512


def _frame_of(points: Tensor) -> Learned:
    """An origin among the points, and their usual distance from it, whatever the outliers."""
    sample = points[spaced(len(points), _ROWS_MEASURED)].double()
    origin = sample.median(0).values
    reaches = (sample - origin).abs().amax(1).nan_to_num()
    unit = unit_of(float(reaches[reaches > 0].median())) if reaches.any() else 1.0
    return {"origin": origin.numpy(), "unit": np.array(unit)}


class FewShotClassifier(Classifier):
    """Learns from a few labelled inputs, the classes' names and unlabelled inputs, in seconds.

    It has no setting to tune. Classes may differ in size, and one input of each is enough. `X` is
    an array, a tensor, a list or a data frame, with one input in each row. The methods return
    NumPy arrays.

    Args:
        encoder: a model's name or folder, or an `Encoder`. With it, `X` may also be a list of
            texts, of paths of pictures, or of Pillow images.
        reject: makes `predict` answer "none of these classes" for an input that is too far from
            them all. It is the largest share of true members that may get that answer.
        unknown_label: that answer. If you give one, fitted rows with that label are examples of
            what to leave unanswered. By default it is -1, or "unknown" if the labels are text.

    Attributes:
        classes_: `[N]`, the labels in `numpy.unique` order, without the unknown one.
        counts_: `[N]`, the number of inputs in each class.
        prototypes_: `[N, D]`, the class means, in float64.
        unknown_label_: what `predict` gives an input of no class. None if there can be none.
        threshold_: the `Threshold` that `fit_threshold` found, or None.
        encoder_: None, or a dict of strings that says what made the embeddings.

    Example:
        >>> import wfsl_ext
        >>> from sklearn.datasets import load_digits
        >>> X, y = load_digits(return_X_y=True)
        >>> classifier = wfsl_ext.FewShotClassifier().fit(X[:30], y[:30], unlabelled=X[30:1000])
        >>> round(classifier.score(X[1000:], y[1000:]), 2), classifier.unlabelled_count_
        (0.89, 970)
        >>> bool(classifier.named_.any())
        False
    """

    __module__ = "wfsl_ext"
    _learns_strangers = True

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        unlabelled: Any = None,
        names: Mapping[Any, Any] | Literal[False] | None = None,
        suggested: Any = None,
        held_out: Any = None,
        progress: Progress | None = None,
    ) -> "FewShotClassifier":
        """Learns from `M` inputs and their labels. Returns the classifier.

        Args:
            X: the labelled inputs.
            y: their labels.
            unlabelled: more inputs like `X`. It takes ten distinct ones for each class.
            names: maps a label to one input like `X`, such as a description. With a text encoder
                the default is each label's own words, unless they mean nothing. False uses none.
            suggested: True for the rows that `suggest` chose. They are no evidence for estimates.
            held_out: inputs to keep out of `unlabelled`, so that they can later earn a promise.
            progress: shows the long steps.
        """
        if not (names is None or names is False or isinstance(names, Mapping)):
            raise TypeError(f"names must map labels to inputs, or be False, got {names!r:.60}")
        uses_labels = names is not False
        with self._all_or_nothing():
            self._adopt(*self._first_shots(X, y, suggested))
            names = names and {c: name for c, name in names.items() if c != self.unknown_label_}
            if strangers := [label for label in names or () if label not in self._position_of()]:
                raise InputError(
                    f"{data_name('names')} has labels that are no class: {name_some(strangers)}"
                )
            given = self._rows(list(names.values()), name="names").vectors if names else None
            described = dict(zip(names or (), () if given is None else given, strict=True))
            rows = None if unlabelled is None else self._sampled(unlabelled)
            kept_out = None if held_out is None else self._rows(held_out, name="held_out")
            self._fit_rule(described, uses_labels, rows, kept_out, progress or Progress())
        return self

    @property
    def estimate_(self) -> Estimate | None:
        """The cross-validated accuracy and its interval, or None if no class has two shots."""
        check_is_fitted(self)
        if "estimate" not in self._learned:
            return None
        accuracy, low, high = self._learned["estimate"].tolist()
        return Estimate(accuracy, (low, high))

    @property
    def named_(self) -> Mask:
        """`[N]`, True for the classes whose name or description it has learned from."""
        check_is_fitted(self)
        return self._widened(np.isin(np.arange(len(self._classes)), self._learned["named"]), False)

    @property
    def unlabelled_count_(self) -> int:
        """How many unlabelled inputs it has learned from."""
        check_is_fitted(self)
        return len(self._learned.get("unlabelled", ()))

    def _position_of(self) -> dict[Any, int]:
        return {label: position for position, label in enumerate(self._classes.tolist())}

    def _sampled(self, unlabelled: Any) -> Rows:
        """The sample is taken first, so that no other row is embedded."""
        inputs = raw_inputs(unlabelled, "unlabelled") or unlabelled
        chosen = neighbour_map.even_sample(count := _num_samples(inputs), len(self._classes))
        if not count:
            return Rows(self._points()[:0])
        inputs = inputs.tocsr() if hasattr(inputs, "tocsr") else inputs
        some = inputs if len(chosen) == count else _safe_indexing(inputs, chosen)
        rows = self._rows(some, name="unlabelled")
        return rows[~rows.blank]

    def _refit(self, former_classes: NDArray[Any]) -> None:
        learned = self._learned
        labels = former_classes[learned["described"]].tolist()
        described = dict(zip(labels, torch.tensor(learned["descriptions"]), strict=True))
        earlier = self._unlabelled()
        rows = earlier and Rows(earlier.points, earlier.digests)
        self._fit_rule(described, bool(learned["uses_labels"]), rows, None, Progress())

    def _fit_rule(
        self,
        described: dict[Any, Tensor],
        uses_labels: bool,
        unlabelled: Rows | None,
        held_out: Rows | None,
        progress: Progress,
    ) -> None:
        shots, position_of = self._shots, self._position_of()
        self._learned = learned = _frame_of(self._points()) | {
            "descriptions": torch.stack([*described.values(), self._points()[0]])[:-1].numpy(),
            "described": np.array([position_of[label] for label in described], dtype=np.intp),
            "uses_labels": np.array(uses_labels),
        }
        names, learned["named"] = self._names()
        if unlabelled is not None:
            learned |= self._learn_map(unlabelled, held_out, progress)
        self._prepare_map()
        evened = with_even_lengths(self._points().double(), len(self._classes))
        points = self._all_mapped(torch.cat([evened, names]))
        classes = torch.from_numpy(np.concatenate([shots.positions, learned["named"]]))
        padded = (np.pad(fold, ((0, 0), (0, len(names)))) for fold in shots.folds())
        folds = [(tested, out) for tested, out in map(torch.from_numpy, padded)]
        with progress.task("wfsl: fitting", len(points)) as task:
            sizes = torch.from_numpy(np.bincount(shots.positions[shots.kinds.distinct]))
            rule, rehearsed = learn(points, classes, sizes, folds, task)
        learned |= {name: values.numpy() for name, values in rule._asdict().items()}
        if rehearsed:
            scores, own = map(torch.cat, zip(*rehearsed, strict=True))
            kept_share = 1 - float(folds[0][1].sum()) / len(points)
            if len(right := (scores.argmax(1) == own)[own < len(self._classes)].numpy()):
                found = cross_validated(right, kept_share, shots.testable(len(self._classes)))
                learned["estimate"] = np.array([found.accuracy, *found.interval])
            learned[SCALE] = np.array(confidence_scale(scores, own))
        else:
            means = rule.means[spaced(len(rule.means), _ROWS_MEASURED)]
            learned[SCALE] = np.array(math.sqrt(2) * one_shot_scale(-rule.farness(means)))
        self._set_learned(learned)

    def _names(self) -> tuple[Tensor, NDArray[np.intp]]:
        """The descriptions and the labels' own words that are worth using, and their classes."""
        vectors, described = torch.tensor(self._learned["descriptions"]), self._learned["described"]
        groups = [(vectors, described, True)] if len(described) else []
        others = np.setdiff1d(np.arange(len(self._classes)), described)
        reads_texts = (self.encoder_ or {}).get("takes") == "texts"
        are_words = reads_texts and isinstance(self._classes[0], str)
        if self._learned["uses_labels"] and are_words and len(others):
            words = [label.replace("_", " ") for label in self._classes[others].tolist()]
            groups.append((self._rows(words, name="names").vectors, others, False))
        used = [(vectors[:0], described[:0])]
        for names, named, given in groups:
            if are_worth_using(self._in_frame(names), named, *self._distinct_shots(), given):
                used.append((names, named))
            elif given:
                warn_of(
                    f"{data_name('names')} is not used: the shots lie no nearer to their own "
                    "class's description than to another. Check that each has the right label."
                )
        return torch.cat([names for names, _ in used]), np.concatenate([n for _, n in used])

    def _distinct_shots(self) -> tuple[Tensor, NDArray[np.intp]]:
        rows = self._shots.kinds.distinct & (self._shots.positions < len(self._classes))
        return self._in_frame(self._points()[torch.from_numpy(rows)]), self._shots.positions[rows]

    def _learn_map(self, rows: Rows, held_out: Rows | None, progress: Progress) -> Learned:
        classes, given = len(self._classes), len(rows)
        if len(rows):
            kept_out = None
            if held_out is not None:
                vectors = held_out.vectors
                kept_out = Compared(vectors, self._nearest_mean(vectors), held_out.digests)
            rows = rows[~self._repeats(rows, self._nearest_mean(rows.vectors), kept_out).doubtful]
        points, links = self._in_frame(rows.vectors), neighbour_map.link_count(len(rows), classes)
        if len(rows) < (needed := neighbour_map.LEAST_FOR_A_CLASS * classes):
            warn_of(
                f"{data_name('unlabelled')} is not used: {classes:,} classes need {needed:,} "
                f"unlabelled rows, and {len(rows):,} of its {given:,} are new and distinct."
            )
            return {}
        if not neighbour_map.lie_among(self._distinct_shots()[0], points, links):
            warn_of(
                f"{data_name('unlabelled')} is not used: its rows lie far from the shots, as if "
                "they were on another subject, and would lower the accuracy."
            )
            return {}
        with progress.task("wfsl: linking the unlabelled rows", len(rows)) as task:
            walked = neighbour_map.smoothed(points, links, task)
        digests = {} if rows.digests is None else {"unlabelled_digests": rows.digests[:, 0]}
        found = {"unlabelled": rows.vectors.numpy(), "walked": walked, "links": np.array(links)}
        return found | digests

    def _nearest_mean(self, points: Tensor) -> NDArray[np.intp]:
        """Stands for a missing label, in the search for copies."""
        means = self._in_frame(torch.tensor(self._means))
        blocks = row_blocks(len(points), sum(means.shape))
        squares = (distances(self._in_frame(points[block]), means) for block in blocks)
        return np.concatenate([part.numpy().argmin(1) for part in squares])

    def _unlabelled(self) -> Compared | None:
        if "unlabelled" not in self._learned:
            return None
        (points,) = as_floats(unlabelled=self._learned["unlabelled"])
        digests = from_own_digests(self._learned.get("unlabelled_digests"))
        return Compared(points, self._nearest_mean(points), digests)

    def _in_frame(self, points: Tensor) -> Tensor:
        origin, unit = torch.tensor(self._learned["origin"]), float(self._learned["unit"])
        return (points - origin).div_(unit).clamp_(-_FARTHEST, _FARTHEST)

    def _prepare_map(self) -> None:
        learned = self._learned
        self._map = "walked" in learned and (
            self._in_frame(as_floats(unlabelled=learned["unlabelled"])[0]),
            as_floats(walked=learned["walked"])[0],
            int(learned["links"]),
        )

    def _mapped(self, queries: Tensor) -> Tensor:
        points = self._in_frame(queries)
        return neighbour_map.mapped(points, *self._map) if self._map else points

    def _all_mapped(self, points: Tensor) -> Tensor:
        blocks = row_blocks(len(points), self._values_per_query())
        return torch.cat([self._mapped(points[block]) for block in blocks])

    def _values_per_query(self) -> int:
        searched = self.unlabelled_count_ + len(self._learned.get("centers", ()))
        gathered = neighbour_map.MOST_NEIGHBOURS * self._means.shape[1] if self._map else 0
        return super()._values_per_query() + (searched + gathered) // neighbour_map.BLOCK_FACTOR

    def _prepare(self) -> None:
        self._prepare_map()
        self._rule = KernelScores(*(torch.tensor(self._learned[n]) for n in KernelScores._fields))
        members = self._shots
        if self._options["reject"] is not None:
            mapped = self._all_mapped(self._points()).numpy()
            members = self._shots.some(self._shots.positions < len(self._classes), mapped)
        self._promises = ShotPromises(members, self._options["reject"])

    def _scores(self, learned: Learned, queries: Tensor) -> Tensor:
        return self._rule.of(queries)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: value for name, value in state.items() if name not in ("_map", "_rule")}
