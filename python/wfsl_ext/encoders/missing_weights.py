"""transformers draws missing weights at random. As NaN, they show in whatever uses them.

A model may well lack weights that its embedding never uses, such as a pooler's.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch


@contextlib.contextmanager
def missing_weights_as_nan() -> Iterator[None]:
    """For every model that is loaded meanwhile. sentence-transformers hides what was missing."""
    from transformers import PreTrainedModel

    original = vars(PreTrainedModel)["from_pretrained"]

    def load(cls: type, *arguments: Any, **options: Any) -> Any:
        model, found = original.__func__(cls, *arguments, **options | {"output_loading_info": True})
        state = model.state_dict()
        for key in found["missing_keys"]:
            if state[key].is_floating_point():
                state[key].fill_(torch.nan)
        return (model, found) if options.get("output_loading_info") else model

    PreTrainedModel.from_pretrained = classmethod(load)
    try:
        yield
    finally:
        PreTrainedModel.from_pretrained = original
