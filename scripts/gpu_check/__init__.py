"""The program behind scripts/gpu-check. It imports neither torch nor the package that it checks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
