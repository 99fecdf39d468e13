"""Made-up demand, and settings small enough to train in a moment."""

import numpy as np

from fedmaas.forecasting.demand import Demand
from fedmaas.tables import write_table

START = np.datetime64("2024-01-01T00:00:00")
TINY = {"rounds": 2, "local_steps": 2, "tuning_steps": 2, "batch": 8, "width": 4, "heads": 2}
TINY |= {"context": 6, "validation_days": 3}


def made_up(name="taxi", sizes=(5, 60, 200), days=30, interval=3600, seed=0, **fields):
    random = np.random.default_rng(seed)
    hours = np.arange(days * 86_400 // interval) * interval / 3600
    shape = (1 + 0.7 * np.sin(hours * 2 * np.pi / 24)) * np.where(hours % 168 < 120, 1, 0.6)
    counts = random.poisson(np.outer(sizes, shape)).astype(np.float32)
    return Demand(name, tuple("abcdefgh"[: len(sizes)]), START, interval, counts, **fields)


def save(demand, path):
    """As a wide table."""
    rows = max([demand.steps, *(values.shape[1] for values in demand.covariates.values())])
    counts = np.pad(demand.counts, ((0, 0), (0, rows - demand.steps)), constant_values=np.nan)
    columns = dict(zip(demand.series, counts, strict=True))
    covariates = {name: values[0] for name, values in demand.covariates.items()}
    write_table(path, {"time": demand.times(np.arange(rows)), **columns, **covariates})
    return path
