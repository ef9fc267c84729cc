from collections.abc import Callable
from typing import Any

OPS: list[str]  # Each is also a function here. csrc/bindings/ops.h has their arguments.
NO_SPREAD: int
NEGATIVE_RADIUS: int
BAD_TARGET: int
BAD_SHOTS: int
COMPILER: str
OPENMP: bool
CUDA: bool
CUDA_VERSION: str | None
CUDA_ARCHITECTURES: str

class ArgumentError(ValueError): ...

def fast_path(kernel: Any, allocate: Any, state: Any) -> Callable[[tuple[Any, ...]], Any]: ...
def available_isas() -> list[str]: ...
def active_isa() -> str: ...
def select_isa(isa: str) -> None: ...
