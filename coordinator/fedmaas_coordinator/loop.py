"""The round loop: Algorithm 1 from the coordinator's seat, for every kind of run."""

import logging
import threading
import time
from collections.abc import Sequence
from datetime import UTC, datetime

from fedmaas.arrays import Floats
from fedmaas.errors import FedmaasError, InputError
from fedmaas.privacy.accounting import epsilon_for
from fedmaas.privacy.masking import BadSeal
from fedmaas.privacy.summing import MaskedSum, unmask
from fedmaas.rounds.messages import Assignment, Refusal, Upload
from fedmaas.v1.rounds_pb2 import REFUSAL_REASON_BUDGET_SPENT, RoundReport, RoundTerms
from fedmaas_coordinator.checkpoint import Checkpoint, Unresolved
from fedmaas_coordinator.metrics import RoundMetrics
from fedmaas_coordinator.ports import Finish, Journal, Keeper, Participants, Plan, Training, Wait
from fedmaas_coordinator.sums import PlainSum, check_contributors, chosen

log = logging.getLogger(__name__)

ON_SCHEDULE, PAUSED = "the next round opens at", "paused after"
"""How the notes begin of a wait that is no trouble, and of one that may last for ever."""

_TRIES = 3
"""A failed round still costs budget, so after this many in a row the run pauses."""
_FIRST_PAUSE, _LONGEST_PAUSE, _KEEPER_RETRY = 10.0, 3_600.0, 0.5
_NOTED_WAIT = 5.0
_PLAIN_COMMIT_SECONDS = 2.0
"""Plain rounds cost no budget and may be done again, so they are committed in stretches."""


class _Abandoned(Exception):
    """This round will never be applied."""


def train(
    run_id: str,
    training: Training,
    participants: Participants,
    keepers: Sequence[Keeper],
    journal: Journal,
    stop: threading.Event,
    interval: float = 0.0,
    kind: str = "policy",
) -> str | None:
    """Go on from the last checkpoint. Returns why the run finished, or None if it was stopped."""
    if training.masked and not keepers:
        raise InputError("masked rounds need a keeper: give the coordinator at least one")
    return _Loop(run_id, training, participants, keepers, journal, stop, interval, kind).run()


def restore(training: Training, stored: bytes) -> Checkpoint:
    checkpoint = Checkpoint.from_bytes(stored)
    training.restore(checkpoint.training)
    return checkpoint


class _Loop:
    def __init__(
        self,
        run_id: str,
        training: Training,
        participants: Participants,
        keepers: Sequence[Keeper],
        journal: Journal,
        stop: threading.Event,
        interval: float,
        kind: str,
    ) -> None:
        self.run_id, self.training, self.participants = run_id, training, participants
        self.keepers, self.journal, self.stop, self.interval = keepers, journal, stop, interval
        self.metrics = RoundMetrics(kind)
        stored = journal.load()
        self.saved = restore(training, stored) if stored else Checkpoint(opened_at=time.time())
        self.reports: list[RoundReport] = []
        self.reported_at = self.committed_at = time.monotonic()
        self.waiting_for: str | None = None
        self.senders: list[str] = []  # of the unresolved sum, unless it is from before a restart
        # One bad seal voids a round, so its sender sits out the rest.
        self.barred: set[str] = set()

    def run(self) -> str | None:
        """Algorithm 1. Lines 10 to 21 and 26 are the agents'; one round is one iteration."""
        self.commit()
        finished = None
        while not self.stop.is_set():  # Lines 7 and 8
            try:
                if not self.saved.unresolved:
                    if (keys := self.ready()) is None:
                        continue
                    rosters = [r for r in self.participants.rosters() if r.name not in self.barred]
                    plan = self.training.plan(rosters)  # Lines 9 and 22 to 24
                    if isinstance(plan, Finish):
                        finished = plan.reason
                        break
                    if isinstance(plan, Wait):
                        self.note(plan.reason)
                        self.participants.wait(_LONGEST_PAUSE)
                        continue
                    uploads, dropouts = self.collect(self.open(plan, keys), plan)  # Lines 25 to 31
                    if isinstance(uploads, PlainSum):
                        self.apply(uploads.total, uploads.contributors, dropouts)  # Lines 29 and 30
                        continue
                    self.saved.unresolved = Unresolved(uploads.total, uploads.requests(), dropouts)
                    self.commit()
                self.resolve(self.saved.unresolved)
            except _Abandoned as cause:
                self.abandon(str(cause))
        self.commit()
        self.note("")
        return finished

    def ready(self) -> list[bytes] | None:
        """The keepers' keys, once the interval has passed and they all answer."""
        if self.interval and (left := self.saved.opened_at + self.interval - time.time()) > 0:
            if isinstance(self.training.plan([]), Finish):
                return []  # No round follows the last, so there is nothing to wait for.
            if left > _NOTED_WAIT:
                due = datetime.fromtimestamp(time.time() + left, UTC)
                self.journal.note(f"{ON_SCHEDULE} {due:%Y-%m-%d %H:%M:%S} UTC")
                self.waiting_for = None
            self.stop.wait(left)
            return None
        try:
            return [keeper.public_key() for keeper in self.keepers] if self.training.masked else []
        except FedmaasError as error:
            self.await_keeper(error)
            return None

    def open(self, plan: Plan, keys: list[bytes]) -> RoundTerms:
        """Commit the terms, and the charges that they may cause, before anyone sees them."""
        self.note("")
        self.saved.round += 1
        self.saved.opened_at = time.time()
        if keys:
            self.commit()
        return RoundTerms(
            run_id=self.run_id,
            round=self.saved.round,
            model_version=self.training.version,
            blocks=plan.blocks,
            min_cohort=plan.min_cohort,
            keepers=keys,
        )

    def collect(self, terms: RoundTerms, plan: Plan) -> tuple[MaskedSum | PlainSum, int]:
        """The sum of the uploads that arrive in time, and the number of dropouts."""
        uploads = MaskedSum(terms) if terms.keepers else PlainSum(terms)
        assignments = {
            name: Assignment(terms, self.training.settings, plan.model, task)
            for name, task in plan.tasks.items()
        }
        dropouts, trouble, spent = 0, "", False
        with self.metrics.collect.time():
            for name, answer in self.participants.exchange(assignments):
                task = plan.tasks[name]
                if isinstance(answer, Upload):
                    try:
                        check_contributors(name, task, answer)
                        uploads.add(name, answer)
                        dropouts += max(0, len(task.cohort) - len(answer.contributors))
                        spent |= bool(len(answer.spent))
                    except InputError as error:
                        answer, trouble = None, str(error)
                elif answer is None:
                    trouble = trouble or f"{name} did not answer in time"
                elif answer.reason == REFUSAL_REASON_BUDGET_SPENT:
                    spent = True
                else:
                    trouble = f"{name} refused: {answer}"
                if answer is None or isinstance(answer, Refusal):
                    dropouts += chosen(task)
                self.training.record(name, task, answer)
        self.metrics.dropouts.inc(dropouts)
        if trouble:
            log.info("a participant was left out", extra={"round": terms.round, "cause": trouble})
        if not uploads.senders() or uploads.contributors < terms.min_cohort:
            few = f"{uploads.contributors} took part, and a round needs {terms.min_cohort}"
            raise _Abandoned(trouble or ("" if spent else few))
        self.senders = uploads.senders()
        return uploads, dropouts

    def resolve(self, unresolved: Unresolved) -> None:
        """Have the keepers swap their masks for noise. A retry sends them the same requests."""
        terms = unresolved.requests[0].terms
        try:
            with self.metrics.unmask.time():
                keepers = {keeper.public_key(): keeper for keeper in self.keepers}
                if not keepers.keys() >= set(terms.keepers):
                    raise InputError("a keeper of this round has gone, or has a new key")
                asked = zip(terms.keepers, unresolved.requests, strict=True)
                responses = [keepers[key].unmask(request) for key, request in asked]
                total = unmask(unresolved.total, responses, terms.blocks)
        except InputError as error:
            if isinstance(error, BadSeal):
                self.barred.update(self.senders[error.position : error.position + 1])
            raise _Abandoned(str(error)) from None
        except FedmaasError as error:
            self.await_keeper(error)
            return
        self.saved.unresolved = None
        self.apply(total, responses[0].contributors, unresolved.dropouts)

    def apply(self, total: Floats, contributors: int, dropouts: int) -> None:
        with self.metrics.apply.time():
            report = self.training.apply(total, contributors)
        self.saved.abandoned = 0
        self.metrics.applied.inc()
        now = time.monotonic()
        if report is not None:
            report.model_version, report.seconds = self.training.version, now - self.reported_at
            report.cohort, report.dropouts = contributors, dropouts
            self.reported_at = now
            self.reports.append(report)
            self.metrics.show(report)
        if self.training.masked or now - self.committed_at > _PLAIN_COMMIT_SECONDS:
            self.commit()

    def abandon(self, cause: str) -> None:
        """Without a `cause`, budgets had run out, and the next plan leaves those consumers out."""
        self.saved.unresolved = None
        self.saved.abandoned += bool(cause)
        self.commit()
        self.metrics.abandoned.inc()
        if cause and (beyond := self.saved.abandoned - _TRIES) >= 0 and not self.stop.is_set():
            self.note(f"{PAUSED} {self.saved.abandoned} abandoned rounds: {cause}")
            self.participants.wait(min(_FIRST_PAUSE * 2 ** min(beyond, 16), _LONGEST_PAUSE))

    def await_keeper(self, error: FedmaasError) -> None:
        """Also for a keeper's own fault, which must not cost a run what it has learned."""
        self.note(f"a keeper is down: {error}")
        self.stop.wait(_KEEPER_RETRY)

    def commit(self) -> None:
        with self.metrics.commit.time():
            self.saved.training = self.training.state()
            self.journal.commit(self.saved.to_bytes(), self.reports)
        self.reports, self.committed_at = [], time.monotonic()
        if spent := self.training.spent():  # Abandoned rounds count too.
            self.metrics.show_epsilon(epsilon_for(*spent))

    def note(self, waiting_for: str) -> None:
        if waiting_for != self.waiting_for:
            self.journal.note(waiting_for)
            self.metrics.waiting.set(bool(waiting_for))
            self.waiting_for = waiting_for
