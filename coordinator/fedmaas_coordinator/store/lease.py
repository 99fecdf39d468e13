"""The right to drive a store's runs, which one coordinator has at a time.

The clock only decides when another may take over. Safety rests on the fence: each taking replaces
it, and each write of a driver expects it, so one that was paused for too long changes nothing.
"""

import json
import secrets
from dataclasses import dataclass

from fedmaas.errors import FedmaasError
from fedmaas_coordinator.store.records import Change, Records, publish


class LeaseLost(FedmaasError):
    """Somebody else drives the runs now, and nothing was written."""

    def __init__(self) -> None:
        super().__init__("another coordinator has taken over this store's runs")


@dataclass(frozen=True)
class Lease:
    records: Records
    holder: str
    fence: bytes

    def renew(self, seconds: float) -> None:
        """Keep others waiting for `seconds` from now. Zero lets them take over at once."""
        if not self.records.apply(self._fenced(_term(self.records, self.holder, seconds))):
            raise LeaseLost

    def publish(self, change: Change) -> bool:
        """Whether the change's own expectations held. Raises `LeaseLost` if the fence is stale."""
        if publish(self.records, self._fenced(change)):
            return True
        if self.records.get("fence") != [self.fence]:
            raise LeaseLost
        return False

    def _fenced(self, change: Change) -> Change:
        return change | Change(expect={"fence": self.fence})


def take_lease(
    records: Records, holder: str, seconds: float, *, reclaim: bool = False
) -> Lease | None:
    """None while another has it. With `reclaim`, a lease of the same holder is not waited for."""
    [term] = records.get("lease")
    if term:
        last_holder, expiry = json.loads(term)
        if expiry > records.now() and not (reclaim and last_holder == holder):
            return None
    # Random, so that a store restored from a backup cannot hand out an old fence again.
    lease = Lease(records, holder, secrets.token_bytes(16))
    change = Change({"lease": term}, {"fence": lease.fence}) | _term(records, holder, seconds)
    return lease if records.apply(change) else None


def _term(records: Records, holder: str, seconds: float) -> Change:
    return Change(put={"lease": json.dumps([holder, records.now() + seconds]).encode()})
