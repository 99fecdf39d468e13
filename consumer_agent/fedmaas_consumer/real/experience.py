"""Real consumers' ratings as the transitions that a round samples."""

import numpy as np

from fedmaas.arrays import Bools, Floats, Ints
from fedmaas.errors import InputError
from fedmaas.learning.interface import Transitions
from fedmaas.population.behaviour import Behaviour
from fedmaas.population.state import states
from fedmaas.rounds.messages import Assignment
from fedmaas_consumer.hosted import Run
from fedmaas_consumer.real.records import KEPT, Records

_RECENT = 8
"""A consumer's outcomes are the means over this many ratings."""


class RatedTrips:
    """`Hosted`, on the agent's file. Real consumers travel when they like, not when told to."""

    simulated = False

    def __init__(self, records: Records, columns: tuple[str, ...]) -> None:
        self.columns = columns
        self._records, self._travel_chance = records, Behaviour().travel_chance

    def handles(self) -> Ints:
        return self._records.handles()

    def attend(self, run: Run, assignment: Assignment) -> Bools:
        accounts = self._records.accounts(assignment.task.cohort)
        if not all(account for account, _ in accounts):
            raise InputError("the cohort has a handle that this agent never gave out")
        return np.array([enrolled for _, enrolled in accounts], bool)

    def accounts(self, run: Run, consumers: Ints) -> list[str]:
        return [str(account) for account, _ in self._records.accounts(consumers)]

    def sample(self, run: Run, consumers: Ints, indices: Ints) -> tuple[Transitions, Bools]:
        known = self._records.experience(consumers)
        lengths = np.clip(known.rated, 1, min(KEPT, run.settings.buffer))
        rows = known.latest(indices % lengths[:, None])
        rewards = run.rewards(rows["profit"], rows["regret"], self._travel_chance(rows["level"]))
        batch = Transitions(
            states=states(known.profiles[:, None], rows["level"]),
            weights=np.ascontiguousarray(rows["weights"]),
            rewards=rewards.astype(np.float32),
            next_states=states(known.profiles[:, None], rows["next"]),
        )
        return batch, known.rated > 0

    def outcomes(self, consumers: Ints) -> Floats:
        known = self._records.experience(consumers)
        rows = known.latest(np.arange(_RECENT) % np.maximum(known.rated, 1)[:, None])
        profit = rows["profit"] * self._travel_chance(rows["level"])
        return np.column_stack(
            [profit.mean(axis=1), known.satisfaction, rows["regret"].mean(axis=1)]
        )

    def buffer_lengths(self) -> Ints:
        raise InputError("real consumers never tell how many trips they have made")
