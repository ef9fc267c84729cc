"""`wfsl info`."""

import json

from wfsl_ext.cli.options import AsJson


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or "none"


def info(as_json: AsJson = False) -> None:
    """Show how the kernels were built, and which of them run here."""
    from wfsl_ext._runtime.build import build_info

    facts = build_info()
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    for name, value in facts.items():
        print(f"{name:<20}{_in_words(value)}")
