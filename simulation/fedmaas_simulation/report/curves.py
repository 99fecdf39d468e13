"""The training curves: the paper's figures 3 to 5, and regret."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fedmaas.arrays import Floats
from fedmaas.rounds.statistics import OUTCOMES
from fedmaas_simulation.report.charts import COLOURS, ORANGE, chart
from fedmaas_simulation.result import Result, Table

PAPER_WINDOW = 40
_DASHES = {"oracle": (6, 2), "fixed": (3, 1.5), "random": (1, 1.2)}
_MOST_POINTS = 500
"""A chart is about this many pixels wide, so more would only swell the file."""


@dataclass(frozen=True)
class Curves:
    unit: str  # what each point covers
    window: int  # the points in a moving average
    charts: Mapping[str, Markup]  # by figure, then "sampler" or "epsilon" where they apply


def training_curves(result: Result) -> Curves | None:
    """None if no round was completed."""
    tables = {name: result.metrics(name) for name in result.runs}
    if not (points := len(tables["learned"]["round"])):
        return None
    privacy = result.settings.privacy
    plain = privacy.protocol == "plain"
    unit = "episode" if plain else "round"
    window = min(PAPER_WINDOW, -(-points // 5)) if plain else -(-points // 8)

    def draw(figure: str, runs: tuple[str, ...], lines: tuple[str, ...], axes: Axes) -> None:
        for name in lines:
            level = result.scores[name].figures()[figure].mean
            axes.axhline(level, color=COLOURS[name], linewidth=1.4, dashes=_DASHES[name])
        for name in runs:
            _plot(axes, tables[name], figure, window, COLOURS[name])
            final = result.scores[name].figures()[figure].mean
            axes.plot(points, final, "D", color=COLOURS[name], markeredgecolor="white", ms=8)
        _count_along(axes, unit)

    def draw_spent(axes: Axes) -> None:
        axes.axhline(privacy.epsilon, color=ORANGE, linewidth=1.2)
        axes.annotate("Budget", (0, privacy.epsilon), (0, -13), textcoords="offset points")
        axes.plot([0, *tables["learned"]["epsilon"]], drawstyle="steps-post")
        _count_along(axes, unit)

    charts = {
        figure: chart(
            partial(draw, figure, ("learned",), tuple(_DASHES)),
            f"The learned policy's {figure} in each {unit} of training, beside the baselines",
        )
        for figure in OUTCOMES
    }
    if "biased" in tables:
        charts["sampler"] = chart(
            partial(draw, "profit", ("biased", "learned"), ("fixed",)),
            "Profit during training with the unbiased and the biased sampler",
        )
    if privacy.protocol == "private":
        charts["epsilon"] = chart(draw_spent, "Epsilon spent after each round, below the budget")
    return Curves(unit, window, charts)


def _count_along(axes: Axes, unit: str) -> None:
    axes.set_xlabel(unit.capitalize())
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5], integer=True, min_n_ticks=1))


def _plot(axes: Axes, table: Table, figure: str, window: int, colour: str) -> None:
    values = table[figure]
    at = np.arange(1, len(values) + 1)
    shown = slice(None, None, len(values) // _MOST_POINTS + 1)
    axes.plot(at[shown], values[shown], ".", color=colour, alpha=0.3, ms=6, markeredgewidth=0)
    axes.plot(at[shown], moving_average(values, window)[shown], color=colour)


def moving_average(values: Floats, window: int) -> Floats:
    """The mean of each value and those before it, `window` at most. NaN is left out."""
    known = np.isfinite(values)
    sums, counts = (
        np.convolve(each, np.ones(window))[: len(values)]
        for each in (np.where(known, values, 0), known)
    )
    means: Floats = sums / np.where(counts, counts, np.nan)
    return means
