"""Describes the compiled extension."""

from typing import Any

import torch

from wfsl_ext import __version__, _native


def build_info() -> dict[str, Any]:
    """How the kernels were built, and which of them run on this machine.

    Returns:
        A dict of the package's `version`, its `compiler`, the instruction set in use (`cpu_isa`)
        and those available (`cpu_isas`), `openmp` and `threads`, whether it has `cuda` kernels,
        their `cuda_version` and `cuda_architectures`, and the version of `torch`.

    Example:
        >>> import wfsl_ext
        >>> facts = wfsl_ext.build_info()
        >>> facts["cpu_isa"] in facts["cpu_isas"]
        True
    """
    return {
        "version": __version__,
        "compiler": _native.COMPILER,
        "cpu_isa": _native.active_isa(),
        "cpu_isas": _native.available_isas(),
        "openmp": _native.OPENMP,
        "threads": torch.get_num_threads() if _native.OPENMP else 1,
        "cuda": _native.CUDA,
        "cuda_version": _native.CUDA_VERSION,
        "cuda_architectures": _native.CUDA_ARCHITECTURES.split(),
        "torch": str(torch.__version__),
    }
