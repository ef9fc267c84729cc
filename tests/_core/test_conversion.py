"""Every public call takes arrays and labels in whatever form they come."""

import inspect
import re
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from scipy import sparse

import wfsl_ext
from wfsl_ext import InputError, PrototypeClassifier
from wfsl_ext._core import arguments, arrays, labels
from wfsl_ext._core.arguments import as_floats
from wfsl_ext._core.labels import as_labels

pytestmark = pytest.mark.filterwarnings("ignore::wfsl_ext.EvidenceWarning")

# Eighths are exact in bfloat16.
POSITIONS = np.arange(12) % 3
X = np.random.default_rng(0).integers(-12, 12, (12, 4)) / 8 + 2 * np.eye(4)[POSITIONS]
NAMES = np.array(["a", "b", "c"])[POSITIONS].tolist()
COLUMNS = {f"e{i}": column for i, column in enumerate(X.T)}
EPISODES = {"ways": 2, "shots": 1, "queries": 2, "episodes": 8}


def polars():
    return pytest.importorskip("polars")


def with_gap(values, gap):
    return [gap if row == 7 else value for row, value in enumerate(values)]


def classified(x, y):
    model = PrototypeClassifier().partial_fit(x, y, classes=y)
    return [*model.decision_function(x).ravel(), model.score(x, y), *model.bound(x, y)]


LABELLED_CALLS = {
    "prototypes": lambda x, y: wfsl_ext.prototypes(x, y).detach(),
    "radii": lambda x, y: wfsl_ext.radii(x, y).w2.detach(),
    "evaluate": lambda x, y: wfsl_ext.evaluate(x, y, **EPISODES).episode_accuracy,
    "compare": lambda x, y: wfsl_ext.compare(x, X[:, :1], y, **EPISODES).difference,
    "forecast": lambda x, y: wfsl_ext.forecast(x, y).accuracy,
    "class_distances": wfsl_ext.class_distances,
    "set_radii": lambda x, y: wfsl_ext.set_radii(x, y, X + 1, y),
    "classifier": classified,
}
CALLS = {
    **LABELLED_CALLS,
    "distances": lambda x, _: wfsl_ext.distances(x, x).detach(),
    "certify": lambda x, _: wfsl_ext.certify(x, 2 * np.eye(4)[:3], POSITIONS).lower,
    "wasserstein": lambda x, _: wfsl_ext.wasserstein(x, X + 1),
}

ARRAYS = {
    "nullable frame": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "Series of vectors": lambda: pd.Series(list(X)),
    "bfloat16 rows": lambda: list(torch.tensor(X).bfloat16()),
    "csr_matrix": lambda: sparse.csr_matrix(X),
    "Arrow-backed frame": lambda: pd.DataFrame(X).convert_dtypes(dtype_backend="pyarrow"),
    "categorical frame": lambda: pd.DataFrame(X).astype("category"),
    "sparse frame": lambda: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "frame of one column": lambda: pd.DataFrame({"embedding": list(X)}),
    "Series of lists, reindexed": lambda: pd.Series(X.tolist(), index=range(12, 0, -1)),
    "Series of tensors": lambda: pd.Series(list(torch.tensor(X, requires_grad=True))),
    "Series of sparse rows": lambda: pd.Series(list(sparse.csr_matrix(X))),
    "rows with gradients": lambda: list(torch.tensor(X, requires_grad=True)),
    "lists of scalar tensors": lambda: [list(row) for row in torch.tensor(X).bfloat16()],
    "rows of mixed kinds": lambda: [X[0].tolist(), X[1], *torch.tensor(X[2:], requires_grad=True)],
    "objects": lambda: X.astype(object),
    "decimals": lambda: [list(map(Decimal, row)) for row in X],
    "nothing masked": lambda: np.ma.masked_invalid(X),
    "coo_array": lambda: sparse.coo_array(X),
    "sparse tensor": lambda: torch.tensor(X).to_sparse(),
    "Arrow table": lambda: pa.table(COLUMNS),
    "Arrow batch": lambda: pa.table(COLUMNS).to_batches()[0],
    "Arrow lists": lambda: pa.chunked_array([X[:5].tolist(), X[5:].tolist()]),
    "Arrow fixed lists": lambda: pa.FixedSizeListArray.from_arrays(X.ravel(), 4),
    "Arrow tensors": lambda: pa.FixedShapeTensorArray.from_numpy_ndarray(X),
    "polars frame": lambda: polars().DataFrame(COLUMNS),
    "polars lists": lambda: polars().Series(X.tolist()),
    "polars column of arrays": lambda: polars().DataFrame({"embedding": X}),
}


@pytest.mark.parametrize("form", ARRAYS)
def test_each_form_holds_the_same_numbers(form):
    (points,) = as_floats(x=ARRAYS[form]())
    assert points.tolist() == X.tolist()
    assert classified(ARRAYS[form](), NAMES) == pytest.approx(classified(X, NAMES), abs=1e-5)


@pytest.mark.parametrize("call", CALLS)
def test_each_call_converts_its_arrays(call):
    expected = CALLS[call](X, NAMES)
    for form in list(ARRAYS)[:4]:
        np.testing.assert_allclose(CALLS[call](ARRAYS[form](), NAMES), expected, atol=1e-5)


def test_types_are_kept():
    single = X.astype(np.float32)
    for given, dtype in [
        (pd.DataFrame(single).astype("Float32"), torch.float32),
        (pd.Series(list(single)), torch.float32),
        (sparse.csr_matrix(single), torch.float32),
        (np.ma.masked_less(single, 0), torch.float32),
        (list(torch.tensor(X).bfloat16()), torch.bfloat16),
        (list(torch.tensor(single)), torch.float64),  # As every list was in the first release.
    ]:
        assert as_floats(x=given)[0].dtype == dtype


def test_gradients_reach_the_rows_of_a_list():
    rows = [torch.tensor(row, requires_grad=True) for row in X]
    wfsl_ext.prototypes(rows, NAMES).sum().backward()
    assert [row.grad.tolist() for row in rows] == [[0.25] * 4] * 12


def test_rows_keep_their_device():
    rows = list(torch.empty(3, 4, device="meta"))
    assert [tensor.device.type for tensor in as_floats(a=X, b=rows)] == ["meta", "meta"]
    with pytest.raises(InputError, match="b has rows on several devices"):
        as_floats(b=[*rows, torch.empty(4)])


def test_only_the_columns_of_dimensions_give_names():
    fit = PrototypeClassifier().fit
    assert fit(ARRAYS["nullable frame"](), NAMES).feature_names_in_.tolist() == list(COLUMNS)
    model = fit(ARRAYS["frame of one column"](), NAMES)
    assert (model.n_features_in_, hasattr(model, "feature_names_in_")) == (4, False)


MASK = np.arange(48).reshape(12, 4) == 29
GAPS = {
    "nullable frame": lambda: pd.DataFrame(X).convert_dtypes().mask(MASK),
    "masked": lambda: np.ma.array(X, mask=MASK),
    "masked integers": lambda: np.ma.array(X.astype(int), mask=MASK),
    "masked rows": lambda: list(np.ma.array(X, mask=MASK)),
    "NA in a list": lambda: with_gap(X.tolist(), [0, pd.NA, 0, 0]),
    "no vector": lambda: pd.Series(with_gap(X, None)),
    "short vector": lambda: pd.Series(with_gap(X, X[7, :3])),
    "Arrow column": lambda: pa.table({**COLUMNS, "e1": with_gap(range(12), None)}),
    "Arrow list": lambda: pa.array(with_gap(X.tolist(), None)),
    "polars column": lambda: polars().DataFrame({**COLUMNS, "e1": with_gap(range(12), None)}),
}


@pytest.mark.parametrize("form", GAPS)
@pytest.mark.parametrize("call", ["evaluate", "classifier"])
def test_a_missing_number_is_named_by_its_row(call, form):
    with pytest.raises(InputError, match="row 7"):
        CALLS[call](GAPS[form](), NAMES)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (pd.DataFrame({**COLUMNS, "label": NAMES}), TypeError, r"got 'a' at \[0, 4\]"),
        ([[10**400]] * 12, TypeError, "must hold real numbers"),
        (X.astype(str).astype(object), TypeError, "must hold real numbers"),
        (pd.DataFrame({"id": POSITIONS, "e": list(X)}), InputError, "column 'e' .* holds vectors"),
        (pd.DataFrame({**COLUMNS, "day": pd.Timestamp(0)}), TypeError, "column 'day' of"),
    ],
)
def test_what_is_no_embedding_is_refused(given, error, message):
    with pytest.raises(error, match=message):
        wfsl_ext.prototypes(given, NAMES)


@pytest.mark.parametrize("call", CALLS)
def test_a_sparse_matrix_too_large_to_make_dense_is_refused(call):
    huge = sparse.csr_matrix((12, 10**10))
    tensor = torch.zeros(12, 10**10, layout=torch.sparse_coo)
    for given in (huge, [huge[0]] * 12, tensor):
        with pytest.raises(InputError, match=r"is sparse.* GB when dense, over the limit of 4 GB"):
            CALLS[call](given, NAMES)


LABELS = {
    "string": lambda y: pd.Series(y, dtype="string"),
    "Int64": lambda y: pd.Series(y, dtype="Int64"),
    "categorical": lambda y: pd.Categorical(y, categories=["z", "c", "b", "a"]),
    "categorical numbers": lambda y: pd.Series(y, dtype="Int64").astype("category"),
    "boxed numbers": lambda y: np.array(y, dtype=object),
    "list from pandas": lambda y: pd.Series(y, dtype="string").tolist(),
    "list with NaN": lambda y: [np.nan if label is None else label for label in y],
    "masked numbers": lambda y: np.ma.array([v or 0 for v in y], mask=[v is None for v in y]),
    "masked": lambda y: np.ma.array(list(map(str, y)), mask=[v is None for v in y]),
    "Arrow": pa.array,
    "Arrow numbers": pa.array,
    "Arrow dictionary": lambda y: pa.chunked_array([pa.array(y).dictionary_encode()]),
    "Arrow dictionary in pandas": lambda y: pd.arrays.ArrowExtensionArray(
        pa.array(y).dictionary_encode()
    ),
    "polars": lambda y: polars().Series(y),
    "polars categorical": lambda y: polars().Series(y, dtype=polars().Categorical),
    "Series of tensors of numbers": lambda y: pd.Series(LABELS["tensors of numbers"](y)),
    "tensors of numbers": lambda y: [
        torch.tensor(np.nan if v is None else v).bfloat16() for v in y
    ],
}


def plain_labels(form):
    return POSITIONS.tolist() if "numbers" in form or form == "Int64" else NAMES


@pytest.mark.parametrize("form", LABELS)
def test_each_form_holds_the_same_labels(form):
    plain = plain_labels(form)
    assert as_labels(LABELS[form](plain)).tolist() == plain
    assert classified(X, LABELS[form](plain)) == classified(X, plain)


@pytest.mark.parametrize("form", LABELS)
def test_a_missing_label_is_named_by_its_row(form):
    plain = plain_labels(form)
    given = LABELS[form](with_gap(plain, None))
    fitted = [PrototypeClassifier(reject=reject).fit(X, plain) for reject in (None, 0.5)]
    methods = [method for model in fitted for method in (model.score, model.certify, model.fit)]
    for call in (*LABELLED_CALLS.values(), *methods):
        with pytest.raises(InputError, match="has no value at row 7"):
            call(X, given)


@pytest.mark.parametrize("form", ["Int64", "masked numbers", "Arrow numbers"])
def test_targets_are_converted_likewise(form):
    def certified(targets):
        return wfsl_ext.certify(X, 2 * np.eye(4)[:3], targets)

    assert certified(LABELS[form](POSITIONS.tolist())) == certified(POSITIONS)
    with pytest.raises(InputError, match="targets has no value at row 7"):
        certified(LABELS[form](with_gap(POSITIONS.tolist(), None)))


def test_a_gap_in_targets_of_text_is_named_by_its_row():
    with pytest.raises(InputError, match="targets has no value at row 7"):
        wfsl_ext.certify(X, np.eye(4)[:3], pd.Series(with_gap(NAMES, None), dtype="string"))
    with pytest.raises(TypeError, match="targets must hold real numbers"):
        wfsl_ext.certify(X, np.eye(4)[:3], pd.Series(NAMES, dtype="string"))


def test_the_conversion_needs_only_torch_and_numpy():
    source = "".join(map(inspect.getsource, (arguments, arrays, labels)))
    imported = set(re.findall(r"^ *(?:from|import) (\w+)", source, re.MULTILINE))
    assert imported - sys.stdlib_module_names == {"numpy", "torch", "wfsl_ext"}
