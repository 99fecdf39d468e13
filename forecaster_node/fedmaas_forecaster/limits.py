"""What a node's owner demands of a round, whatever the coordinator's settings."""

from pydantic import Field

from fedmaas.privacy.trust import Trust

DELTA = 1e-5


class Limits(Trust):
    provider_epsilon: float | None = Field(default=None, gt=0)
    """The most that all uploads together may reveal of the whole provider, at delta 1e-5."""
