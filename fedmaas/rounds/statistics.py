"""The figures that ride behind a gradient, so that they get its clipping, masks and noise."""

from collections.abc import Mapping

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.learning.interface import Learner

OUTCOMES = ("profit", "satisfaction", "regret")
"""A consumer's recent profit a step (in the city's price scale), level and regret a journey."""

_LENGTHS = {"outcomes": len(OUTCOMES), "loss": 1}
_SHARES = {"outcomes": 0.03, "loss": 0.01}
LENGTH = sum(_LENGTHS.values())

# Noise is in proportion to the norm bound, so a usual consumer should come close to it.
_CENTRE = np.array([0.4, 4.0, 0.0, 0.0], np.float32)
_SPREAD = np.array([1.0, 3.0, 0.4, 1.0], np.float32)


def block_lengths(learner: Learner) -> Mapping[str, int]:
    """The layout of an upload."""
    return {**learner.blocks, **_LENGTHS}


def block_shares(learner: Learner, version: int) -> Mapping[str, float]:
    rest = 1 - sum(_SHARES.values())
    shares = learner.budget_shares(version)
    return {name: rest * shares.get(name, 0.0) for name in learner.blocks} | _SHARES


def encode(outcomes: Floats, losses: Floats) -> Floats:
    """(n, LENGTH) from (n, 3) outcomes and (n,) losses."""
    figures = np.empty((len(losses), LENGTH), np.float32)
    figures[:, :-1], figures[:, -1] = outcomes, losses
    return (figures - _CENTRE) / _SPREAD


def encode_sum(outcomes: Floats, loss: float, samples: int) -> Floats:
    """(LENGTH,) for a plain round, whose travellers are not the owners of its samples."""
    sums = np.append(outcomes.sum(axis=0), loss * samples)
    encoded: Floats = (sums - counts(len(outcomes), samples) * _CENTRE) / _SPREAD
    return encoded


def counts(travellers: int, losses: int) -> Floats:
    """(LENGTH,) how many values each sum holds."""
    return np.array([travellers] * len(OUTCOMES) + [losses], np.float64)


def decode(sums: Floats, counts: Floats) -> dict[str, float]:
    """The mean of each figure that anyone gave."""
    means = sums / np.maximum(counts, 1) * _SPREAD + _CENTRE
    figures = zip((*OUTCOMES, "loss"), means.tolist(), counts, strict=True)
    return {name: mean for name, mean, count in figures if count}
