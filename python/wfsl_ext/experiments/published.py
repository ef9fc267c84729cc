"""Accuracies as printed: the paper's Tables 1 and 2, which it heads as errors, and Snell's."""

from typing import NamedTuple

MEAN = 0  # In place of a count of test shots: the mean over 1 to 5.

# Snell, Swersky and Zemel (2017), by test shots. Omniglot is 20-way. CIFAR-FS is younger than their
# paper, and has the figures that later ones report for their method.
SNELL = {
    ("omniglot", "conv4"): {1: 96.0, 5: 98.9},
    ("miniimagenet", "conv4"): {1: 49.4, 5: 68.2},
    ("cifar-fs", "conv4"): {1: 55.5, 5: 72.0},
}


class Row(NamedTuple):
    pca: bool
    training_shots: str
    printed: tuple[float, ...] = ()


class Table(NamedTuple):
    name: str
    network: tuple[str, str]  # Its data set and backbone.
    test_shots: tuple[int, ...]
    rows: tuple[Row, ...]


def _table_1(
    part: str, dataset: str, backbone: str, test_shots: tuple[int, ...], *rows: tuple[float, ...]
) -> Table:
    models = (False, "1"), (False, "5"), (False, "1-5"), (True, "1")
    printed = tuple(Row(*model, row) for model, row in zip(models, rows, strict=True))
    return Table(f"Table 1({part})", (dataset, backbone), test_shots, printed)


# Table 1 does not label its test shots. Those of (b) follow from Table 2; the rest are our reading.
TABLES = (
    _table_1(
        "a", "omniglot", "conv4", (1, 5),
        (94.07, 95.54), (97.36, 96.38), (98.65, 97.56), (94.94, 98.85),
    ),
    _table_1(
        "b", "omniglot", "resnet7", (1, 5, MEAN),
        (94.46, 99.07, 98.35), (96.02, 98.99, 98.19), (96.53, 99.15, 98.43), (98.45, 96.54, 96.12),
    ),
    _table_1(
        "c", "miniimagenet", "conv4", (1, 5, 10),
        (44.75, 64.7, 68.90), (48.96, 68.23, 72.23), (49.36, 68.96, 72.89), (48.36, 68.83, 65.54),
    ),
    _table_1(
        "d", "miniimagenet", "resnet7", (1, 5, 10),
        (52.65, 68.27, 72.29), (47.4, 69.63, 74.45), (42.2, 68.23, 74.54), (51.93, 69.98, 74.8),
    ),
    _table_1(
        "e", "tieredimagenet", "conv4", (1, 5, 10),
        (42.37, 62.37, 67.98), (43.65, 63.76, 70.45), (47.78, 69.84, 75.36), (45.65, 60.36, 72.54),
    ),
    _table_1(
        "f", "tieredimagenet", "resnet7", (1, 5, 10),
        (44.64, 68.54, 72.34), (48.65, 70.54, 76.42), (55.21, 65.98, 73.83), (51.33, 68.88, 72.17),
    ),
    Table(
        "Table 2", ("omniglot", "resnet7"), (1, 2, 3, 4, 5, MEAN),
        (
            Row(False, "1", (96.46, 98.39, 98.82, 99.01, 99.07, 98.35)),
            Row(False, "2", (95.85, 98.32, 98.80, 98.35, 99.07, 98.2)),
            Row(False, "3", (95.35, 98.16, 98.23, 98.36, 99.45, 98.02)),
            Row(False, "4", (95.34, 98.99, 96.75, 98.72, 97.49, 98.22)),
            Row(False, "5", (96.97, 98.54, 97.69, 98.76, 97.54, 97.75)),
            Row(True, "1-5", (96.53, 98.73, 98.63, 99.06, 99.15, 98.43)),
            Row(True, "1", (96.02, 98.22, 98.76, 98.84, 99.03, 98.19)),
        ),
    ),
)  # fmt: skip
