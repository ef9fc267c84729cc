"""What the tables and the plots call things."""

from wfsl_ext.data.images.catalog import KINDS

_BACKBONES = {"conv4": "Conv4", "resnet7": "ResNet7"}


def network_name(dataset: str, backbone: str) -> str:
    return f"{KINDS[dataset].title}, {_BACKBONES[backbone]}"


def model_name(pca: bool, training_shots: str) -> str:
    if pca:
        return "PCA ProtoNet"
    return "Mixed-shot" if "-" in training_shots else "ProtoNet"
