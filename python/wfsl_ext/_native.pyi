from collections.abc import Callable

NO_SPREAD: int
NEGATIVE_RADIUS: int
BAD_TARGET: int
BAD_SHOTS: int
COMPILER: str
OPENMP: bool
CUDA: bool
CUDA_VERSION: str | None
CUDA_ARCHITECTURES: str

# csrc/bindings/module.cpp has the arguments of each.
prototypes: Callable[..., int]
radii: Callable[..., int]
distances: Callable[..., int]
distances_backward: Callable[..., int]
log_probabilities: Callable[..., int]
bound: Callable[..., int]
stability: Callable[..., int]
ball_bound: Callable[..., int]
paper_bound: Callable[..., int]
episodes: Callable[..., int]

def available_isas() -> list[str]: ...
def active_isa() -> str: ...
def select_isa(isa: str) -> None: ...
