"""What the page and the plots call the networks and their models."""

from collections.abc import Iterable

from wfsl_ext.data.images.catalog import KINDS
from wfsl_ext.experiments.results import Outcome
from wfsl_ext.protonet.backbones import BACKBONES


def network_name(dataset: str, backbone: str) -> str:
    return f"{KINDS[dataset].title}, {BACKBONES[backbone].__name__}"


def marked_name(outcome: Outcome) -> str:
    return network_name(outcome.dataset, outcome.backbone) + "†" * (not outcome.standard)


def footnotes(outcomes: Iterable[Outcome]) -> list[str]:
    """What † means beside the names and figures of these outcomes."""
    return list(dict.fromkeys(f"† {outcome.caveat}" for outcome in outcomes if outcome.caveat))


def model_name(pca: bool, training_shots: str) -> str:
    if pca:
        return "PCA ProtoNet"
    return "Mixed-shot" if "-" in training_shots else "ProtoNet"
