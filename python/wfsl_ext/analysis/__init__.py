"""Estimates from pools of labelled embeddings."""
