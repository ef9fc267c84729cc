"""Turns texts and pictures into embeddings, with a model from a hub, a folder or a training run."""

from wfsl_ext.encoders.embedding import embed_all
from wfsl_ext.encoders.encoder import Encoder
from wfsl_ext.encoders.finding import open_encoder, reopen_encoder

__all__ = ["Encoder", "embed_all", "open_encoder", "reopen_encoder"]
