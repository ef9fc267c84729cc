"""Forecasts of accuracy, made with no held-out labels."""

from wfsl_ext._core.migrations import Former as _Curve  # noqa: F401
from wfsl_ext.analysis.forecasting.forecasts import (
    Forecast,
    forecast,
    forecast_pool,
    forecast_shots,
)

__all__ = ["Forecast", "forecast", "forecast_pool", "forecast_shots"]
