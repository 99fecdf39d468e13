"""What the paper leaves open about people. Subclass `Behaviour` to assume something else."""

from collections.abc import Mapping

import numpy as np

from fedmaas.arrays import Floats, Ints
from fedmaas.population.state import HIGHEST

PLEASED_UP_TO = 1e-9
"""Table II's upper threshold of 0, with room for rounding."""
ANNOYED_FROM = 0.1
"""Table II's lower threshold."""

_TYPICAL = {
    "age": 0.4,
    "income": 0.5,
    "full_time": 0.5,
    "student": 0.0,
    "retired": 0.0,
    "impaired": 0.0,
    "car": 0.5,
}
"""The values at which a column has no effect. They stand in for columns that a city lacks."""


class Behaviour:
    """The tastes and retention rule of the bundled scenario."""

    def tastes(self, profiles: Mapping[str, Floats]) -> Floats:
        """(n, 3) true weights from the (n,) profile columns. No learner ever sees them."""
        nothing = np.zeros(len(next(iter(profiles.values()))))
        above = {
            column: profiles[column] - typical if column in profiles else nothing
            for column, typical in _TYPICAL.items()
        }
        time = 2 * above["income"] + above["full_time"] - 0.5 * above["retired"]
        discomfort = 2 * above["age"] + 1.5 * above["impaired"] + 0.5 * above["car"]
        price = -2 * above["income"] + above["student"]
        odds = np.exp(0.65 * np.stack([time, discomfort, price], axis=1))
        tastes: Floats = odds / odds.sum(axis=1, keepdims=True)
        return tastes

    def travel_chance(self, satisfaction: Ints | Floats) -> Floats:
        """The chance that a consumer at each level travels in a step."""
        return satisfaction / HIGHEST

    def satisfaction_change(self, regret: Floats) -> Ints:
        """Equation 5: +1, 0 or -1 for each regret, which is infinite if no journey was found."""
        return (regret <= PLEASED_UP_TO).astype(np.int8) - (regret >= ANNOYED_FROM)
