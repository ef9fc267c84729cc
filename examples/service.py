"""Classifies each line of standard input with what `wfsl export` wrote. It needs no torch."""

import json
import sys
from pathlib import Path

from onnxruntime import InferenceSession
from tokenizers import Tokenizer

folder = Path(sys.argv[1])
session = InferenceSession(folder / "model.onnx")
model = json.loads((folder / "model.json").read_bytes())
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))  # In 1.x, add .compile()
labels = [*model["classes"], model["unknown_label"]]
for text in sys.stdin:
    tokens = tokenizer.encode(text)
    feed = {"input_ids": [tokens.ids], "attention_mask": [tokens.attention_mask]}
    label, confidence, answered = (column.item() for column in session.run(None, feed))
    print(json.dumps([labels[label], confidence, answered]), flush=True)
