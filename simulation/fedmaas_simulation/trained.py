"""What training gives, wherever the roles ran."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fedmaas.learning.policy import Policy
from fedmaas.v1.rounds_pb2 import RoundReport
from fedmaas_simulation.settings import SimulationSettings


@dataclass(frozen=True, eq=False)
class Trained:
    policy: Policy
    reports: Sequence[RoundReport]
    reason: str  # why the run ended
    epsilon: float  # the most that a consumer spent, abandoned rounds included; 0 without noise


class Trainer(Protocol):
    def __call__(
        self,
        settings: SimulationSettings,
        state: Path,
        stop: threading.Event,
        progress: Callable[[int], None],
    ) -> Trained | None:
        """Go on from what `state` keeps, telling `progress` the rounds done. None if stopped."""
