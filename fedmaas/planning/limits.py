"""How long the planner may spend on requests that compete for seats."""

from dataclasses import dataclass

from fedmaas.errors import InputError

GOOD_GAP = 1e-3


@dataclass(frozen=True)
class Limits:
    """The clock starts when shortest paths are found not to fit. Either limit may be infinite."""

    seconds: float = 60.0
    """For a whole call. Then the best plan found is returned, whatever its gap."""
    patience: float = 5.0
    """After so many seconds on a batch, a plan proven within 0.1% of the best is returned."""

    def __post_init__(self) -> None:
        if not (self.seconds >= 0 and self.patience >= 0):
            raise InputError(
                f"the time limit ({self.seconds:g}) and the patience ({self.patience:g}) "
                "must be 0 or more seconds"
            )
