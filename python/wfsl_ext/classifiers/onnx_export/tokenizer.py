"""A `tokenizer.json` that does all that the encoder does to a text, so a service adds nothing."""

import json
from typing import Any

from wfsl_ext.encoders.text_models import TextModel


def _template(before: list[int], after: list[int], tokenizer: Any) -> dict[str, Any]:
    """The prompt is among the tokens `before` the text."""
    ends = {"before": before, "after": after}
    first, last = ({"SpecialToken": {"id": name, "type_id": 0}} for name in ends)
    a, b = ({"Sequence": {"id": name, "type_id": 0}} for name in "AB")
    return {
        "type": "TemplateProcessing",
        "single": [first, a, last],
        "pair": [first, a, b, last],
        "special_tokens": {
            name: {"id": name, "ids": ids, "tokens": tokenizer.convert_ids_to_tokens(ids)}
            for name, ids in ends.items()
        },
    }


def tokenizer_file(model: TextModel) -> str:
    tokenizer = model.tokenizer
    settings = json.loads(tokenizer.backend_tokenizer.to_str())
    steps = [{"type": "Strip", "strip_left": True, "strip_right": True}, settings["normalizer"]]
    settings["normalizer"] = {"type": "Sequence", "normalizers": list(filter(None, steps))}
    settings["truncation"] = model.longest and {
        "direction": tokenizer.truncation_side.title(),
        "max_length": model.longest,
        "strategy": "LongestFirst",
        "stride": 0,
    }
    settings["padding"] = {
        "strategy": "BatchLongest",
        "direction": tokenizer.padding_side.title(),
        "pad_to_multiple_of": None,
        "pad_id": tokenizer.pad_token_id,
        "pad_type_id": 0,
        "pad_token": tokenizer.pad_token,
    }
    if model.prompt.strip():
        found = tokenizer(model.prompt.rstrip(), return_special_tokens_mask=True)
        end = len(found["input_ids"]) - found["special_tokens_mask"][::-1].index(0)
        ids = found["input_ids"]
        settings["post_processor"] = _template(ids[:end], ids[end:], tokenizer)
    return json.dumps(settings, ensure_ascii=False)
