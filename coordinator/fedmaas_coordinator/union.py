"""The paper's samplers, which need to know the length of every buffer."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedmaas.arrays import Ints, Tensors
from fedmaas.population.episode import EPISODE_CONSUMERS, EPISODE_STEPS
from fedmaas.rounds.messages import Roster, Task, Upload
from fedmaas.run_settings import RunSettings
from fedmaas_coordinator.ports import Answer
from fedmaas_coordinator.sampler import steps_in

_NOBODY = np.empty(0, np.uint32)


class Union:
    """One episode travels at a time, and the mini-batch is uniform over all buffers.

    The biased sampler of the paper's figure 5 takes it from one of the episode's consumers instead.
    """

    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self.state: Tensors = {}  # The length of each buffer
        self._episode: tuple[int, str, Ints] = (-1, "", _NOBODY)

    def tasks(
        self, rosters: Sequence[Roster], version: int, rng: np.random.Generator
    ) -> Mapping[str, Task]:
        host, travellers = self._travellers(rosters, version)
        lengths = [self._lengths(roster) for roster in rosters]
        if self._settings.sampler == "biased":
            only = travellers[rng.integers(len(travellers))]
            lengths = [
                own * (roster.consumers == only) * (roster.name == host)
                for roster, own in zip(rosters, lengths, strict=True)
            ]
        enough = sum(int(own.sum()) for own in self.state.values()) >= self._settings.samples

        # Lines 23 and 24: number all transitions from end to end, and draw from those numbers.
        ends = np.cumsum(np.concatenate([[0], *lengths]))
        size = self._settings.samples if enough and ends[-1] else 0
        drawn = np.sort(rng.integers(ends[-1], size=size))
        owners = ends.searchsorted(drawn, side="right") - 1
        indices = (drawn - ends[owners]).astype(np.uint32)

        tasks, first = {}, 0
        for roster in rosters:
            own = slice(*owners.searchsorted([first, first + len(roster.consumers)]))
            cohort, counts = np.unique(owners[own] - first, return_counts=True)
            tasks[roster.name] = Task(
                cohort=roster.consumers[cohort],
                sample_counts=counts,
                sample_indices=indices[own],
                travellers=travellers if roster.name == host else _NOBODY,
                travel_steps=steps_in(version, self._settings.steps_per_round),
            )
            first += len(roster.consumers)
        return tasks

    def record(self, name: str, task: Task, answer: Answer) -> None:
        if isinstance(answer, Upload):
            self.state[name] = answer.buffer_lengths.astype(np.int64)

    def _lengths(self, roster: Roster) -> Ints:
        known = self.state.get(roster.name, _NOBODY)
        return (
            known if len(known) == len(roster.consumers) else np.zeros(len(roster.consumers), int)
        )

    def _travellers(self, rosters: Sequence[Roster], version: int) -> tuple[str, Ints]:
        """Line 9: the agent that hosts this episode, and its consumers."""
        episode = int(version * self._settings.steps_per_round) // EPISODE_STEPS
        host = rosters[episode % len(rosters)]
        if self._episode[:2] != (episode, host.name):
            rng = np.random.default_rng([self._settings.seed, episode, EPISODE_STEPS])
            count = min(EPISODE_CONSUMERS, len(host.consumers))
            self._episode = episode, host.name, rng.choice(host.consumers, count, replace=False)
        return self._episode[1:]
