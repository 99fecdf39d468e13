"""The face that a consumer agent or a forecaster node shows to a coordinator."""

from typing import Protocol

from fedmaas.rounds.messages import Assignment, Roster, Upload


class Participant(Protocol):
    def roster(self) -> Roster: ...

    def contribute(self, assignment: Assignment) -> Upload:
        """Take part in a round, or raise `Refusal`. A masked round's retry gets the same bytes."""
