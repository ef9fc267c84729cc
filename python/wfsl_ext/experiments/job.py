"""One network of the grid: its training, and then its cells, each saved as it is finished."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import torch

from wfsl_ext._core.settings import differences
from wfsl_ext._core.spelling import keyword
from wfsl_ext._core.storage import atomic
from wfsl_ext.data.images import ImageDataset
from wfsl_ext.data.images.catalog import SPLITS
from wfsl_ext.errors import InputError
from wfsl_ext.experiments.cells import measure_cell, measure_spectrum, tasks_for
from wfsl_ext.experiments.config import Config, Training
from wfsl_ext.experiments.folder import CELLS, RUNS, read_outcome, stored_recipes
from wfsl_ext.experiments.results import CellKey, Model, Outcome, Results
from wfsl_ext.progress import Progress
from wfsl_ext.protonet.embedding import embed, embed_batches
from wfsl_ext.protonet.episodes import queries_left, require_recipe, require_task
from wfsl_ext.protonet.projection import fit_batches
from wfsl_ext.protonet.recipe import TUNED_FIELDS, Recipe, recipe_for, shots_in_words
from wfsl_ext.protonet.run import OtherRunError, Run, load_run, read_record, read_weights
from wfsl_ext.protonet.training import train

T = TypeVar("T")

_DECIDED_BY_SHOTS = {"shots", "ways", "queries", "pictures"}


@dataclass(frozen=True)
class Job:
    training: Training
    data: ImageDataset
    config: Config
    out: Path
    overwrite: bool

    @property
    def path(self) -> Path:
        return self.out / CELLS / f"{self.training.name}.json"

    @property
    def run_folder(self) -> Path:
        return self.out / RUNS / self.training.name

    @cached_property
    def recipe(self) -> Recipe:
        """A data set's networks are compared, so they keep the tuning of those already stored."""
        dataset, backbone, shots = self.training
        changes = {"shots": shots, "seed": self.config.seed, **self.config.recipe}
        recipe = recipe_for(self.data, self.config.budget, backbone=backbone, **changes)
        for stored in () if self.overwrite else stored_recipes(self.out, dataset):
            if stored.schedule == recipe.schedule:  # Otherwise it is of another budget.
                kept = stored.model_dump(include=TUNED_FIELDS - changes.keys())
                return recipe.model_copy(update=kept)
        return recipe

    def _basis(self, recipe: Recipe) -> dict[str, Any]:
        fields = {"components", "sweep", "episodes", "bound_tasks", "seed"}
        return {
            **self.config.model_dump(mode="json", include=fields),
            "recipe": recipe.model_dump(mode="json"),
            "sha256": {name: self.data.split(name).stored.digest for name in SPLITS},
        }

    def _refuse(self, cause: str) -> None:
        if not self.overwrite:
            raise InputError(
                f"{self.path}: {cause}; choose another folder, or pass {keyword('overwrite', True)}"
            )

    def _stored(self) -> Outcome | None:
        try:
            outcome = read_outcome(self.path) if self.path.exists() else None
            if outcome and (found := differences(outcome.basis, self._basis(self.recipe))):
                raise InputError(f"holds cells made with {found}")
        except InputError as error:
            self._refuse(str(error).removeprefix(f"{self.path}: "))
            return None
        return outcome

    def require_comparable(self, other: Outcome, path: Path) -> None:
        """One data set's networks are compared, so they may differ only in what shots decide."""
        theirs = other.run.protocol.recipe.model_dump(include=_DECIDED_BY_SHOTS)
        recipe = self.recipe.model_copy(update=theirs)
        if found := differences(other.basis, self._basis(recipe)):
            raise InputError(
                f"{path}: holds cells made with {found}, which could not be "
                "compared with the new ones; choose another folder"
            )

    def _has_weights(self, outcome: Outcome) -> bool:
        try:
            read_weights(self.run_folder, outcome.run)
            return read_record(self.run_folder).weights_sha256 == outcome.run.weights_sha256
        except InputError:
            return False

    def _cells_to_measure(self, outcome: Outcome | None) -> list[CellKey]:
        """Those that are missing, and incomplete ones if their weights are there to renew them."""
        wanted = {
            CellKey(pca, shots)
            for pca in (False, self.training.shots in self.config.pca_shots)
            for shots in self.config.test_shots
            if queries_left(self.data.split("test"), shots)
        }
        if outcome:
            wanted -= {cell.key for cell in outcome.cells}
            incomplete = {cell.key for cell in outcome.cells if not cell.is_complete}
            if incomplete and self._has_weights(outcome):
                wanted |= incomplete
        return sorted(wanted)

    def cells_left(self) -> list[CellKey]:
        """Also raises whatever would stop the job later."""
        outcome = self._stored()
        if left := self._cells_to_measure(outcome):
            require_recipe(self.data, self.recipe)
            val = self.data.split("val")  # Cells record it, even if training does not validate.
            if any(key.pca for key in left):
                require_task(val, 2, 2, "a shot and a query, for the sweep over components")
            if outcome and not self._has_weights(outcome):
                self._refuse(f"its weights in {self.run_folder} are gone, so no cell can be added")
        return left

    def anew_if_allowed(self, start: Callable[..., T]) -> T:
        """Overwrites only a run that cannot be carried on."""
        try:
            return start()
        except OtherRunError:
            if not self.overwrite:
                raise
            return start(overwrite=True)

    def _new_outcome(self, run: Run, command: str) -> Outcome:
        data = self.data
        return Outcome(
            dataset=self.training.dataset,
            backbone=self.training.backbone,
            training_shots=shots_in_words(self.training.shots),
            budget=self.config.budget,
            command=command,
            standard=data.size == data.kind.size and all(data.split(s).is_standard for s in SPLITS),
            classes=sum(len(data.split(s).stored.classes) for s in SPLITS),
            basis=self._basis(self.recipe),
            run=run.record,
        )

    def run(self, device: torch.device, command: str, progress: Progress, compile: bool) -> None:
        outcome = self._stored()
        replaces = self.overwrite or outcome is not None
        if outcome and self._has_weights(outcome):
            run = load_run(self.run_folder, device=device)
        else:
            work = self.data, self.training.backbone, self.run_folder, self.recipe
            how: dict[str, Any] = {"device": device, "progress": progress, "compile": compile}
            run = self.anew_if_allowed(partial(train, *work, distributed=False, **how))
        # Cells from other weights must not sit beside new ones as if paired.
        if outcome is None or outcome.run.weights_sha256 != run.record.weights_sha256:
            outcome = self._new_outcome(run, command)
        missing, test = self._cells_to_measure(outcome), self.data.split("test")
        embeddings = {False: embed(run.model, test, progress=progress)}
        if any(key.pca for key in missing):
            projection = fit_batches(embed_batches(run.model, self.data.split("train"), progress))
            embeddings[True] = projection(embeddings[False], self.config.components)
            if outcome.spectrum is None:
                val = self.data.split("val")
                held_out = embed(run.model, val, progress=progress)
                outcome.spectrum = measure_spectrum(projection, held_out, val, self.config)

        plain: Model = "protonet" if len(set(self.training.shots)) == 1 else "mixed"
        with progress.task("Measuring cells", len(missing)) as task:
            shared = cache(lambda pca: tasks_for(embeddings[pca], test, self.config))
            for pca, shots in missing:
                model: Model = "pca" if pca else plain
                new = measure_cell(embeddings[pca], test, model, shots, self.config, shared(pca))
                others = [cell for cell in outcome.cells if cell.key != new.key]
                outcome.cells = sorted([*others, new], key=lambda cell: cell.key)
                with atomic(self.path, overwrite=replaces) as draft:
                    Results(outcomes=[outcome]).save(draft)
                replaces = True
                task.advance()
