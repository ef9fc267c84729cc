"""The optional libraries that run pretrained models."""

import contextlib
import importlib.util
import logging
from collections.abc import Iterator
from typing import Any

import torch

from wfsl_ext.encoders.found_model import Takes
from wfsl_ext.errors import InputError

# As in the extras `sentences` and `pictures`. The message names the library, since an index that
# does not list wfsl_ext cannot give its extras.
REQUIREMENTS = {"texts": "sentence-transformers>=5.4", "pictures": "transformers>=5.4"}
_MODULES = {"texts": "sentence_transformers", "pictures": "transformers"}
_LOGGERS = "transformers", "sentence_transformers", "huggingface_hub"
_LONGEST_CAUSE = 300


def require_library(takes: Takes) -> None:
    if importlib.util.find_spec(_MODULES[takes]) is None:
        raise InputError(
            f"embedding {takes} needs a library that is not installed; run: "
            f'pip install "{REQUIREMENTS[takes]}"'
        )


@contextlib.contextmanager
def library_call(failure: str) -> Iterator[None]:
    """Silences the libraries' logs. None of them says what a faulty model may raise."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _LOGGERS)}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split()) or type(error).__name__
        raise InputError(f"{failure} ({cause[:_LONGEST_CAUSE]})") from None
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)


@contextlib.contextmanager
def without_hub_bars() -> Iterator[None]:
    """Only the hub's latest releases can undo `disable_progress_bars` by themselves."""
    from huggingface_hub import utils

    had_bars = not utils.are_progress_bars_disabled()
    if had_bars:
        utils.disable_progress_bars()
    try:
        yield
    finally:
        if had_bars:
            utils.enable_progress_bars()


@contextlib.contextmanager
def loading(name: str) -> Iterator[None]:
    from transformers.utils import logging as transformers_logging

    had_bars = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        with library_call(f"{name}: the model cannot be loaded"):
            yield
    finally:
        if had_bars:
            transformers_logging.enable_progress_bar()


@contextlib.contextmanager
def in_float32() -> Iterator[None]:
    """By default a GPU's convolutions keep only 10 bits, and the caller may have asked for less."""
    cudnn: Any = torch.backends.cudnn
    exact: str | bool
    if hasattr(cudnn, "conv"):  # From torch 2.9, which refuses to mix the two spellings.
        parts, switch, exact = [cudnn.conv, cudnn.rnn], "fp32_precision", "ieee"
    else:
        parts, switch, exact = [cudnn], "allow_tf32", False
    with contextlib.ExitStack() as stack:
        for part in (*parts, torch.backends.cuda.matmul):
            stack.callback(setattr, part, switch, getattr(part, switch))
            setattr(part, switch, exact)
        for device in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield
