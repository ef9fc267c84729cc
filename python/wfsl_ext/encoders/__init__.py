"""Turns texts and pictures into embeddings, with a model from a hub, a folder or a training run."""
