"""Trained policies, and the history of which one real consumers get."""

import hashlib
from collections.abc import Sequence

from fedmaas.v1.coordinator_pb2 import Promotion, StoredPolicy
from fedmaas_coordinator.store.records import Change, Conflict, NotFound, Records, page, publish

MAX_ROLLBACKS = 100


def listing(policy: StoredPolicy) -> Change:
    """The change that lists a new policy. Its file goes under the key `model:<id>`."""
    policy.create_time.GetCurrentTime()
    key, value = f"policy:{policy.id}", policy.SerializeToString()
    return Change({key: b""}, {key: value}, {"policies": [value]})


class Policies:
    def __init__(self, records: Records) -> None:
        self._records = records

    def add(self, model: bytes, columns: Sequence[str]) -> StoredPolicy:
        """Import a file, unless it is here already."""
        policy = StoredPolicy(id=hashlib.sha256(model).hexdigest()[:16], columns=columns)
        publish(self._records, listing(policy) | Change(put={f"model:{policy.id}": model}))
        return self.get(policy.id)[0]

    def get(self, policy_id: str) -> tuple[StoredPolicy, bytes]:
        policy, model = self._records.get(f"policy:{policy_id}", f"model:{policy_id}")
        if not policy:
            raise NotFound(f"there is no policy {policy_id!r}: list the policies to see their ids")
        return StoredPolicy.FromString(policy), model

    def page(self, size: int, before: int | None = None) -> tuple[list[StoredPolicy], int]:
        entries, older = page(self._records, "policies", size, before)
        return [StoredPolicy.FromString(entry) for entry in entries], older

    def in_force(self) -> Promotion:
        return Promotion.FromString(self._records.get("promotion")[0])

    def history(self, size: int, before: int | None = None) -> tuple[list[Promotion], int]:
        entries, older = page(self._records, "promotions", size, before)
        return [Promotion.FromString(entry) for entry in entries], older

    def promote(self, policy_id: str) -> Promotion:
        self.get(policy_id)
        while (now := self.in_force()).policy_id != policy_id:
            earlier = [now.policy_id, *now.earlier_policy_ids] if now.policy_id else []
            after = Promotion(policy_id=policy_id, earlier_policy_ids=earlier[:MAX_ROLLBACKS])
            if self._follow(now, after):
                return after
        return now

    def roll_back(self, policy_id: str) -> Promotion:
        """Undo the promotion of `policy_id`. Asked twice, it goes back once."""
        self.get(policy_id)
        while (now := self.in_force()).rolled_back_policy_id != policy_id:
            if now.policy_id != policy_id:
                raise Conflict(
                    f"policy {policy_id} is not promoted, so there is nothing to roll back:"
                    f" consumers get {now.policy_id or 'fixed weights'}"
                )
            previous, *earlier = now.earlier_policy_ids or [""]
            after = Promotion(
                policy_id=previous, earlier_policy_ids=earlier, rolled_back_policy_id=policy_id
            )
            if self._follow(now, after):
                return after
        return now

    def _follow(self, now: Promotion, after: Promotion) -> bool:
        after.sequence = now.sequence + 1
        after.create_time.GetCurrentTime()
        value = after.SerializeToString()
        expect = {"promotion": now.SerializeToString()}
        return publish(self._records, Change(expect, {"promotion": value}, {"promotions": [value]}))
