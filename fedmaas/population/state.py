"""What a policy sees of a consumer: the profile, then the satisfaction level."""

import numpy as np

from fedmaas.arrays import Floats, Ints

LOWEST, INITIAL, HIGHEST = 1, 3, 5
"""Satisfaction levels."""

PROFILE_COLUMNS = ("age", "income", "female", "full_time", "student", "retired", "impaired", "car")
"""The bundled cities' profile. Each value lies in [0, 1]."""


def state_columns(profile_columns: tuple[str, ...]) -> tuple[str, ...]:
    return (*profile_columns, "satisfaction")


def states(profiles: Floats, satisfaction: Ints | Floats) -> Floats:
    """(..., d + 1) from (..., d) profiles, which are broadcast against (...) levels."""
    joined = np.empty((*satisfaction.shape, profiles.shape[-1] + 1), np.float32)
    joined[..., :-1] = profiles
    joined[..., -1] = (satisfaction - LOWEST) / (HIGHEST - LOWEST)
    return joined
