"""What an agent needs from the consumers that it hosts, whether real or simulated."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fedmaas.arrays import Bools, Floats, Ints
from fedmaas.learning.interface import Learner, Transitions
from fedmaas.rounds.messages import Assignment
from fedmaas.rounds.statistics import block_lengths
from fedmaas.run_settings import RunSettings


@dataclass(frozen=True, eq=False)
class Run:
    id: str
    settings: RunSettings
    learner: Learner

    @cached_property
    def layout(self) -> list[tuple[str, int]]:
        """The name and length of each block of an upload."""
        return list(block_lengths(self.learner).items())

    @cached_property
    def model_form(self) -> dict[str, tuple[tuple[int, ...], np.dtype[Any]]]:
        """The shape and type of each array of a model."""
        model = self.learner.model(self.learner.initial_state(np.random.default_rng(0)))
        return {name: (part.shape, part.dtype) for name, part in model.items()}

    def rewards(self, profit: Floats, regret: Floats, travel_chance: Floats) -> Floats:
        """Equation 7, less the weighted regret. `profit` is in units of the city's price scale."""
        rewards = profit - self.settings.regret_weight * regret
        # Where only trips are stored, nothing else says that content consumers travel more.
        return rewards * travel_chance if self.settings.idle_steps == "weigh" else rewards


class Hosted(Protocol):
    """Consumers are named by their handles, which the coordinator knows too."""

    @property
    def simulated(self) -> bool: ...

    @property
    def columns(self) -> tuple[str, ...]: ...

    def handles(self) -> Ints: ...

    def attend(self, run: Run, assignment: Assignment) -> Bools:
        """Which of the task's cohort are here. That may not depend on their profiles or trips.

        Raises `InputError` for a handle that was never given out.
        """

    def accounts(self, run: Run, consumers: Ints) -> list[str]:
        """The stable ids that their budgets are kept under."""

    def sample(self, run: Run, consumers: Ints, indices: Ints) -> tuple[Transitions, Bools]:
        """The transitions at (n, samples) indices, each taken modulo its buffer's length.

        The mask says who has any. The others' rows may hold any finite values.
        """

    def outcomes(self, consumers: Ints) -> Floats:
        """(n, 3) as `fedmaas.rounds.statistics.OUTCOMES` describes."""

    def buffer_lengths(self) -> Ints:
        """Asked for in plain rounds only, which real consumers never take part in."""
