"""Writes a classifier as an ONNX graph."""
