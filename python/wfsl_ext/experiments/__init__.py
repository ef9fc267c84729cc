"""The paper's experiments: a grid of trained models, each measured and bounded."""

from wfsl_ext.experiments.config import Config, read_config
from wfsl_ext.experiments.grid import reproduce
from wfsl_ext.experiments.results import Results, load_results

__all__ = ["Config", "Results", "load_results", "read_config", "reproduce"]
