"""Quantile forecasts, their scores, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.forecasting.architecture import QUANTILES
from fedmaas.forecasting.demand import Demand
from fedmaas.tables import write_table


@dataclass(frozen=True, eq=False)
class Forecasts:
    demand: Demand  # what they were made from
    series: Ints  # (windows,)
    cutoffs: Ints  # (windows,) the first step that is forecast, and the first that was not seen
    quantiles: Floats  # (windows, horizon, 3), rising and never negative


@dataclass(frozen=True)
class Scores:
    """A figure is None where there is nothing to judge it by."""

    wape: float | None
    p90_risk: float | None = None
    coverage: float | None = None


def pinball(counts: Floats, quantiles: Floats) -> Floats:
    """(3,): the loss of each quantile, summed over the counts that are known."""
    levels, error = np.array(QUANTILES), counts[..., None] - quantiles
    return np.asarray(np.nansum(np.maximum(levels * error, (levels - 1) * error), axis=(0, 1)))


def score(counts: Floats, forecast: Floats) -> Scores:
    """`forecast` is (windows, horizon) points, or (windows, horizon, 3) quantiles."""
    quantiles = forecast if forecast.ndim == 3 else forecast[..., None]
    known = ~np.isnan(counts + quantiles[..., 0])
    total = float(counts[known].sum(dtype=np.float64))
    if not total:
        return Scores(None)
    _, wape, risk = map(float, 2 * pinball(counts, quantiles) / total)
    if forecast.ndim == 2:
        return Scores(wape)
    inside = (quantiles[..., 0] <= counts) & (counts <= quantiles[..., -1])
    return Scores(wape, risk, float(inside[known].mean()))


def write_forecasts(path: Path, forecasts: Sequence[Forecasts]) -> None:
    parts = [_columns(each) for each in forecasts]
    write_table(path, {name: np.concatenate([p[name] for p in parts]) for name in parts[0]})


def _columns(forecasts: Forecasts) -> dict[str, np.ndarray]:
    demand, horizon = forecasts.demand, forecasts.quantiles.shape[1]
    cutoffs = np.repeat(forecasts.cutoffs, horizon)
    return {
        "provider": np.full(len(cutoffs), demand.provider, object),
        "series": np.array(demand.series, object)[np.repeat(forecasts.series, horizon)],
        "cutoff": demand.times(cutoffs),
        "time": demand.times(cutoffs + np.arange(len(cutoffs)) % horizon),
        **dict(zip(("q10", "q50", "q90"), forecasts.quantiles.reshape(-1, 3).T, strict=True)),
    }
