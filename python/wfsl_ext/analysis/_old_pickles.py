"""Turns the private objects in a released `Forecast`'s pickle into the plain values of today's."""

from typing import Any

_PAIRS = "gap variance noise_share rival_size rival_spread size spread overlap"
_SAMPLE = "pairs residuals weights all_pairs correlation classes scored ways reach tail_weight"


class Attributes:
    """Stands in for a class whose objects were pickled as their attributes."""


class Values(tuple[Any, ...]):
    """Stands in for a named tuple."""

    def __new__(cls, *values: Any) -> "Values":
        return super().__new__(cls, values)


def plain_curve(curve: Any) -> dict[str, Any]:
    sample = dict(zip(_SAMPLE.split(), curve._sample, strict=False))
    for name in ("pairs", "all_pairs"):
        sample[name] = dict(zip(_PAIRS.split(), sample[name], strict=True))
    if sample.get("ways") is None:  # The first release kept a column for each of up to 32 rivals.
        rivals = sample["residuals"].shape[1]
        sample["ways"] = rivals + 1 if rivals < 32 else sample["classes"]
    sample |= {"sizes": curve._sizes, "known_share": curve._known_share}
    return {"sample": {"reach": 1.0, "tail_weight": 1.0} | sample, "errors": curve._errors}
