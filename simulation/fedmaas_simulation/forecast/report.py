"""The page that shows a forecasting run."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import matplotlib.dates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from fedmaas.arrays import Floats
from fedmaas.forecasting.forecasts import Forecasts
from fedmaas_simulation.forecast.provider import METHODS, Outcome
from fedmaas_simulation.report.charts import BLUE, SLATE, chart
from fedmaas_simulation.report.page import render_page

_CUTOFFS_SHOWN = 4
_GROUPS = {"future": "Steps ahead", "past": "Steps before the cutoff", "static": "The series"}


def render_report(summary: Mapping[str, Any], outcomes: Sequence[Outcome]) -> str:
    sections = [_section(outcome) for outcome in outcomes]
    return render_page("forecast.html", summary=summary, sections=sections, methods=METHODS)


def _section(outcome: Outcome) -> dict[str, Any]:
    demand, cutoffs, explanation = (
        outcome.scored.demand,
        outcome.scored.cutoffs,
        outcome.explanation,
    )
    shown = outcome.forecasts if len(outcome.forecasts.series) else outcome.scored
    importance = {
        _GROUPS[group]: chart(partial(_bars, shares), f"Variable importance: {_GROUPS[group]}")
        for group in _GROUPS
        if (shares := explanation.importance[group])
    }
    return {
        "provider": demand.provider,
        "dates": [demand.times(int(end(cutoffs))).item() for end in (min, max) if len(cutoffs)],
        "fans": {
            demand.series[row]: chart(
                partial(_fan, shown, row), f"Forecast of {demand.series[row]}"
            )
            for row in _from_busiest_to_quiet(shown)
        },
        "importance": importance,
        "attention": chart(partial(_attention, explanation.attention), "Attention by step"),
    }


def _from_busiest_to_quiet(forecasts: Forecasts) -> list[int]:
    sizes = np.bincount(forecasts.series, forecasts.quantiles[..., 1].sum(1))
    ranked = sorted(set(forecasts.series.tolist()), key=lambda row: -sizes[row])
    ranked = [row for row in ranked if sizes[row] >= 1] or ranked
    return [ranked[at] for at in sorted({len(ranked) * n // 4 for n in range(4)}) if ranked]


def _fan(forecasts: Forecasts, row: int, axes: Axes) -> None:
    demand, horizon = forecasts.demand, forecasts.quantiles.shape[1]
    windows = np.flatnonzero(forecasts.series == row)[-_CUTOFFS_SHOWN:]
    cutoffs = forecasts.cutoffs[windows]
    for cutoff, following, window in zip(cutoffs, [*cutoffs[1:], np.inf], windows, strict=True):
        reach = int(min(horizon, following - cutoff))  # The next forecast takes over from there.
        times = demand.times(cutoff + np.arange(reach))
        low, median, high = forecasts.quantiles[window, :reach].T
        if reach == 1:
            band: Any = axes.vlines(times, low, high, color=BLUE, alpha=0.22, linewidth=6)
        else:
            band = axes.fill_between(times, low, high, color=BLUE, alpha=0.22, linewidth=0)
        [line] = axes.plot(times, median, color=BLUE, marker="o" if reach == 1 else "")
    lead = horizon if len(windows) > 1 else 3 * horizon
    steps = np.arange(max(0, cutoffs[0] - lead), min(demand.steps, cutoffs[-1] + horizon))
    [counted] = axes.plot(demand.times(steps), demand.counts[row, steps], color=SLATE, linewidth=1)
    labels = ["counted", "median", "80% interval"]
    axes.legend([counted, line, band], labels, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    axes.set_ylim(bottom=0)
    dates: Any = matplotlib.dates  # It has no type hints.
    axes.xaxis.set_major_locator(ticks := dates.AutoDateLocator(minticks=3, maxticks=7))
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))


def _bars(shares: Mapping[str, float], axes: Axes) -> None:
    names = sorted(shares, key=shares.__getitem__)[-12:]
    bars = axes.barh(range(len(names)), [shares[name] for name in names], 0.65, color=BLUE)
    axes.set_yticks(range(len(names)), [name[:28] for name in names])
    axes.bar_label(bars, fmt="{:.0%}", padding=3)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.margins(x=0.15)
    axes.grid(False)


def _attention(weights: Floats, axes: Axes) -> None:
    horizon, steps = weights.shape
    extent = (horizon - steps - 0.5, horizon - 0.5, horizon - 0.5, -0.5)
    image = axes.imshow(weights, cmap="Blues", aspect="auto", extent=extent, vmin=0)
    axes.figure.colorbar(image, format=PercentFormatter(1))
    axes.axvline(-0.5, color=SLATE, linewidth=1)
    axes.set(xlabel="step attended to, from the cutoff", ylabel="step forecast")
    axes.grid(False)
