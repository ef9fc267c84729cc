"""All that an unfinished run needs in order to go on, in one file."""

import contextlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open

from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import Format, atomic, file_errors
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.recipe import Recipe
from wfsl_ext.protonet.run import CHECKPOINT, OtherRunError, Protocol, Score, StateDict, read_record

CHECKPOINT_FORMAT = Format("wfsl_ext checkpoint", 2)


class TrainingState(BaseModel):
    protocol: Protocol
    threads: int  # The order of a sum depends on it.
    episodes: int = 0
    seconds: float = 0
    loss_sum: float = 0  # Of the steps since the last score.
    loss_count: int = 0
    history: list[Score] = []


@dataclass
class Checkpoint:
    state: TrainingState
    model: StateDict = field(default_factory=dict)
    best: StateDict = field(default_factory=dict)
    optimizer: dict[int, Any] = field(default_factory=dict)  # By the parameter's position.

    def save(self, path: Path) -> None:
        parts: dict[Any, StateDict] = {"model": self.model, "best": self.best, **self.optimizer}
        tensors = {
            f"{part}/{name}": value.cpu().contiguous()
            for part, values in parts.items()
            for name, value in values.items()
        }
        metadata = {"standing": CHECKPOINT_FORMAT.dumps(self.state.model_dump(mode="json"))}
        with atomic(path, private=True) as draft:  # The earlier weights may be private.
            draft.write_bytes(safetensors.torch.save(tensors, metadata))

    @staticmethod
    def load(path: Path) -> "Checkpoint":
        parts: dict[str, StateDict] = {}
        try:
            with file_errors(path), safe_open(path, "pt") as file:
                fields = CHECKPOINT_FORMAT.loads((file.metadata() or {}).get("standing", ""), path)
                for key in file.keys():  # noqa: SIM118 (it is no dict)
                    part, _, name = key.partition("/")
                    parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
            state = TrainingState.model_validate(fields)
        except (SafetensorError, ValidationError):
            overwrite = keyword("overwrite", True)
            raise OtherRunError(f"{path}: is damaged; pass {overwrite} to start again") from None
        optimizer = {int(part): values for part, values in parts.items() if part.isdecimal()}
        return Checkpoint(state, parts.get("model", {}), parts.get("best", {}), optimizer)


def stored_recipe(folder: Path) -> Recipe | None:
    """Of its unfinished run, or else of its finished one. What needs a damaged file reports it."""
    with contextlib.suppress(InputError):
        return Checkpoint.load(folder / CHECKPOINT).state.protocol.recipe
    with contextlib.suppress(InputError):
        return read_record(folder).protocol.recipe
    return None
