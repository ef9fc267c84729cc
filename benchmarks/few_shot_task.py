"""A fit of `FewShotClassifier`, which another process can make again to measure its memory."""

from functools import partial

import numpy as np

import wfsl_ext
from timing import Call


def few_shot_fit(shots: int, unlabelled: int, classes: int = 77) -> Call:
    random, labels = np.random.default_rng(0), np.arange(shots + unlabelled) % classes
    points = random.standard_normal((len(labels), 384), np.float32)
    for label, mean in enumerate(random.standard_normal((classes, 384), np.float32)):
        points[label::classes] += mean / 3
    fit = wfsl_ext.FewShotClassifier().fit
    return partial(fit, points[:shots], labels[:shots], unlabelled=points[shots:])
