"""What more labels would buy."""

from dataclasses import dataclass

from wfsl_ext.analysis.evaluation.intervals import Interval
from wfsl_ext.analysis.forecasting import Forecast
from wfsl_ext.guarantees.certificate import Certificate

USUAL_TARGETS = (0.8, 0.9, 0.95, 0.99)
SHOT_LADDER = (1, 2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class ForecastPoint:
    shots: int
    accuracy: float
    interval: Interval


@dataclass(frozen=True)
class ForecastSummary:
    accuracy: float  # With every labelled point as a shot.
    interval: Interval
    ceiling: float
    ceiling_interval: Interval
    by_shots: list[ForecastPoint]
    heavy_tails: bool = False  # Then the intervals cannot be trusted.


@dataclass(frozen=True)
class LabelsNeeded:
    """None stands for out of reach."""

    accuracy: float
    shots: int | None
    more_labels: int | None  # To bring every class up to `shots`.
    held_out: int | None  # To certify it for the certificate's classifier.


def summarize_forecast(forecast: Forecast, shots: int) -> ForecastSummary:
    curve = {k: forecast.at(k) for k in (*SHOT_LADDER, shots)}
    points = [ForecastPoint(k, curve[k].accuracy, curve[k].interval) for k in sorted(curve)]
    ceiling = forecast.ceiling, forecast.ceiling_interval
    return ForecastSummary(
        forecast.accuracy, forecast.interval, *ceiling, points, forecast.heavy_tails
    )


def labels_needed(
    target: float, forecast: Forecast, certificate: Certificate, sizes: tuple[int, ...]
) -> LabelsNeeded:
    shots = forecast.shots_needed(target)
    more = None if shots is None else sum(max(0, shots - size) for size in sizes)
    return LabelsNeeded(target, shots, more, certificate.samples_needed(target))
