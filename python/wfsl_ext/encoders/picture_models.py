"""Hugging Face image models."""

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from wfsl_ext.data.images.pictures import Encoded, in_colour
from wfsl_ext.encoders.found_model import Embedded, Model
from wfsl_ext.encoders.libraries import library_call, loading, require_library
from wfsl_ext.encoders.missing_weights import missing_weights_as_nan
from wfsl_ext.encoders.model_files import ModelFiles
from wfsl_ext.errors import InputError
from wfsl_ext.protonet.ranks import choose_device

# A model of two towers does train the pooler of each, or else does not use it.
_POOLER_BIAS = re.compile(r"(?!\w+_model\.)(\w+\.)?pooler\.dense\.bias")


def has_untrained_pooler(files: ModelFiles) -> bool:
    """`AutoModel` gives a ViT a random pooler, and saves it too. Its bias is still exactly 0."""
    for path in files.weights:
        with contextlib.suppress(SafetensorError), safe_open(path, "pt") as weights:
            for key in filter(_POOLER_BIAS.fullmatch, weights.keys()):
                return not weights.get_tensor(key).any()
    return False


def _pooled(model: Any, inputs: dict[str, Tensor], pools: bool) -> Tensor:
    """`[B, D]`: the model's own summary of each picture, if it has the weights for one."""
    # A model of both texts and pictures, such as CLIP, has a call for its pictures.
    output = getattr(model, "get_image_features", model)(**inputs)
    pooled = output.get("pooler_output")
    if pools and pooled is not None and not pooled.isnan().all():
        return pooled.flatten(1)
    states = output["last_hidden_state"]
    if states.dim() == 4:
        return states.mean((2, 3))
    has_class_token = any(key.endswith("cls_token") for key, _ in model.named_parameters())
    return states[:, 0] if has_class_token else states.mean(1)


def load_picture_model(
    name: str, files: ModelFiles, device: str | None, pools: bool = True
) -> Model:
    require_library("pictures")
    chosen = choose_device(device)
    with loading(name), files.alone() as folder, missing_weights_as_nan():
        from transformers import AutoModel

        # At the top level, some releases hide it unless torchvision is installed.
        from transformers.models.auto.image_processing_auto import AutoImageProcessor

        safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        # With Pillow, the embeddings do not depend on whether torchvision is installed.
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil", **safely)
        model = AutoModel.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, **safely
        )
        if model.config.is_encoder_decoder:
            raise InputError(f"{name}: has a decoder, and gives no one embedding of a picture")
        model.config.mask_ratio = 0.0  # A masked autoencoder would hide patches at random.
        model = model.to(chosen).eval()

    def embed(pictures: Sequence[Encoded]) -> list[Embedded]:
        with library_call(f"{name}: cannot embed these pictures"), torch.inference_mode():
            # One at a time, since a batch of photographs is large until it is resized.
            each = [processor(in_colour(picture), return_tensors="pt") for picture in pictures]
            inputs = {key: torch.cat([one[key] for one in each]).to(chosen) for key in each[0]}
            return list(map(Embedded, _pooled(model, inputs, pools).cpu().numpy()))

    return embed
