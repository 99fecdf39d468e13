"""Training speed beside pytorch-forecasting, memory against history, and the count noise."""

import itertools
import tracemalloc
import warnings
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import duration, print_table, side_by_side
from fedmaas.forecasting.architecture import CALENDAR, QUANTILES, Architecture
from fedmaas.forecasting.calendar import calendar
from fedmaas.forecasting.count_noise import discrete_laplace
from fedmaas.forecasting.demand import Demand
from fedmaas.forecasting.fitting import fit
from fedmaas.forecasting.settings import ForecastSettings
from fedmaas.forecasting.windows import History

STEPS = 2  # in one timed call
Step = Callable[[], object]


def main() -> None:
    torch.set_num_threads(1)
    speed()
    memory()
    noise()


def made_up(series: int, weeks: int) -> Demand:
    random = np.random.default_rng(0)
    shape = 1 + 0.7 * np.sin(np.arange(weeks * 168) * 2 * np.pi / 24)
    counts = random.poisson(np.outer(random.uniform(1, 300, series), shape)).astype(np.float32)
    start = np.datetime64("2024-01-01T00:00:00")
    return Demand("made up", tuple(map(str, range(series))), start, 3600, counts, holidays="US")


def ours(demand: Demand, settings: ForecastSettings) -> Step:
    model, history = Architecture.of(settings), History(demand, settings, demand.steps)
    start, random = model.initial(0), np.random.default_rng(0)
    return lambda: fit(model, start, history, STEPS, 0.001, 180, settings.batch, random)


def peer(demand: Demand, settings: ForecastSettings, ahead: int, past: int) -> tuple[Step, int]:
    """The same width, heads, lengths, calendar and static variables, with no dropout.

    It has `ahead` numeric variables that are known ahead, and `past` that are not.
    """
    import pandas as pd
    from pytorch_forecasting import QuantileLoss, TemporalFusionTransformer, TimeSeriesDataSet

    model, steps = Architecture.of(settings), np.arange(demand.steps)
    known, unknown = [f"known {i}" for i in range(ahead)], [f"past {i}" for i in range(1, past)]
    static = [f"static {i}" for i in range(len(model.static))]
    random, times = np.random.default_rng(0), calendar(demand.times(steps), "US")
    table = pd.concat(
        pd.DataFrame(
            {"series": name, "step": steps, "count": counts}
            | {variable: values.astype(str) for variable, values in times.items()}
            | {variable: random.random(len(steps)) for variable in known + unknown}
            | {variable: random.random() for variable in static}
        )
        for name, counts in zip(demand.series, demand.counts, strict=True)
    ).reset_index(drop=True)
    windows = TimeSeriesDataSet(
        table,
        time_idx="step",
        target="count",
        group_ids=["series"],
        max_encoder_length=settings.context,
        max_prediction_length=settings.horizon,
        static_reals=static,
        time_varying_known_categoricals=list(CALENDAR),
        time_varying_known_reals=known,
        time_varying_unknown_reals=["count", *unknown],
    )
    network = TemporalFusionTransformer.from_dataset(
        windows,
        hidden_size=settings.width,
        hidden_continuous_size=settings.width,
        attention_head_size=settings.heads,
        dropout=0,
        loss=QuantileLoss(list(QUANTILES)),
    )
    adam = torch.optim.AdamW(network.parameters())
    loader = windows.to_dataloader(batch_size=settings.batch, drop_last=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))

    def steps_without_lightning() -> None:
        for inputs, target in itertools.islice(batches, STEPS):
            adam.zero_grad()
            network.loss(network(inputs)["prediction"], target).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            adam.step()

    return steps_without_lightning, sum(p.numel() for p in network.parameters())


def speed() -> None:
    """The peer's encoder reads all of its decoder's variables, so sizes can match in two ways."""
    demand, rows = made_up(20, 12), []
    for settings in (ForecastSettings(), ForecastSettings(width=32, batch=128, context=168)):
        model = Architecture.of(settings)
        ahead, past = (len(group) - len(CALENDAR) for group in (model.future, model.past))
        matches = {"the same variables": (ahead, past), "the encoder's variables": (past - 1, 1)}
        with warnings.catch_warnings(action="ignore"):
            peers = [peer(demand, settings, *counts) for counts in matches.values()]
            own, *theirs = side_by_side(ours(demand, settings), *(p for p, _ in peers), seconds=3)
        shape = f"{settings.width}, {settings.context}, {settings.batch}"
        for match, (_, size), seconds in zip(matches, peers, theirs, strict=True):
            rates = [f"{STEPS * settings.batch / each:,.0f}" for each in (own, seconds)]
            rows.append(
                [shape, match, f"{model.size:,} / {size:,}", *rates, f"{seconds / own:.1f}"]
            )
    print_table(
        "Training windows a CPU second, with the cutting of windows",
        [
            "width, context, batch",
            "the peer has",
            "parameters",
            "fedmaas",
            "pytorch-forecasting",
            "ratio",
        ],
        rows,
    )


def memory() -> None:
    """torch's own memory is set by the batch alone; this is all that could grow."""
    rows = []
    for (series, weeks), context in itertools.product([(20, 12), (200, 104)], (24, 168)):
        demand, settings = made_up(series, weeks), ForecastSettings(context=context)
        tracemalloc.start()
        (train := ours(demand, settings))()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        train()
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        rows.append(
            [f"{demand.counts.size:,}", context, *(f"{b / 1e6:.1f}" for b in (held, peak - held))]
        )
    print_table(
        "Memory in arrays, MB",
        ["counts, each the start of a window", "context", "the history", "training adds"],
        rows,
    )


def noise() -> None:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    laplace, some = dp.m.make_laplace(*space, scale=1.0), np.zeros(20_000, np.int64)
    own, theirs = side_by_side(lambda: discrete_laplace(1_000_000, 1), lambda: laplace(some))
    print_table(
        "Exact noise for a million counts",
        ["fedmaas", "OpenDP, from 20,000"],
        [[duration(own), duration(50 * theirs)]],
    )


if __name__ == "__main__":
    main()
