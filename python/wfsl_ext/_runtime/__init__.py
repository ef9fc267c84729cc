"""How an op runs: its registration, its device, its launch, the fast path and gradients."""

import os

import torch  # noqa: F401  Before the extension, so that both use one OpenMP pool.

from wfsl_ext import _native
from wfsl_ext.errors import InputError

if _isa := os.environ.get("WFSL_CPU_ISA"):
    try:
        _native.select_isa(_isa)
    except ValueError as error:
        raise InputError(f"WFSL_CPU_ISA: {error}") from None
