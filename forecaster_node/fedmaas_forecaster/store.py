"""What a node keeps in its own file: released counts, the cost of its uploads, and the model."""

import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fedmaas.arrays import Floats
from fedmaas.errors import InputError
from fedmaas.forecasting.count_noise import discrete_laplace, variance
from fedmaas.forecasting.demand import Demand
from fedmaas.forecasting.settings import ForecastSettings
from fedmaas.privacy.outbox import OUTBOX_SCHEMA, Outbox
from fedmaas.rounds.messages import Upload
from fedmaas.storage import Database
from fedmaas.v1.rounds_pb2 import RoundTerms

_SCHEMA = f"""{OUTBOX_SCHEMA}
CREATE TABLE grid (facts TEXT NOT NULL);
CREATE TABLE released (series TEXT, page INTEGER, counts BLOB NOT NULL, PRIMARY KEY (page, series));
CREATE TABLE charges (run TEXT PRIMARY KEY, rho REAL NOT NULL);
CREATE TABLE model (final INTEGER NOT NULL, settings TEXT NOT NULL, vector BLOB NOT NULL);
"""
_PAGE = 1024  # steps of one series in one row
_BEYOND_NOISE = 40  # over epsilon: noise gets this far with a chance of 4e-18

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class SharedModel:
    final: bool
    settings: ForecastSettings
    vector: Floats


class NodeStore:
    def __init__(self, path: Path | str) -> None:
        self._path = path
        self._database = Database(path, "forecaster node's store", _SCHEMA, self_contained=True)
        self.outbox = Outbox(self._database)

    def release(self, demand: Demand, epsilon: float) -> Demand:
        """`demand` as it may be used outside the node. Each count gets its noise once, for good.

        A count that was released stays as it was, even if `demand` now has another or none.
        """
        first, phase = divmod(int(demand.start.astype(np.int64)), demand.interval)
        page, lead = divmod(first, _PAGE)
        pages = -(-(lead + demand.steps) // _PAGE)
        book = np.full((len(demand.series), pages, _PAGE), np.nan, "<f4")
        counts = book.reshape(len(book), -1)[:, lead : lead + demand.steps]
        rows = {name: row for row, name in enumerate(demand.series)}
        with self._database.transaction() as sql:
            self._keep_to({"epsilon": epsilon, "interval": demand.interval, "offset": phase})
            query = "SELECT series, page - ?1, counts FROM released WHERE page >= ?1 AND page < ?2"
            for name, at, stored in sql.execute(query, (page, page + pages)):
                if name in rows:
                    book[rows[name], at] = np.frombuffer(stored, "<f4")
            if (np.abs(counts - demand.counts) > _BEYOND_NOISE / epsilon).any():
                log.warning(
                    f"{demand.provider} has revised counts that {self._path} released before: "
                    "the shared model goes on learning from the first ones"
                )
            missing = np.isnan(book)
            fresh = np.isnan(counts) & ~np.isnan(demand.counts)
            noise = discrete_laplace(int(fresh.sum()), epsilon)
            counts[fresh] = np.floor(demand.counts[fresh].astype(np.float64) + 0.5) + noise
            changed = np.argwhere((missing != np.isnan(book)).any(-1)).tolist()
            sql.executemany(
                "REPLACE INTO released VALUES (?, ?, ?)",
                ((demand.series[row], page + at, book[row, at].tobytes()) for row, at in changed),
            )
        return replace(demand, counts=counts, noise_variance=variance(epsilon))

    def spent(self, run: str | None = None) -> float:
        """The rho of all uploads so far, or of one run's."""
        query = "SELECT total(rho) FROM charges WHERE run = coalesce(?, run)"
        return float(self._database.query(query, run)[0][0])

    def charge(self, terms: RoundTerms, rho: float, upload: Upload) -> Upload:
        """The upload to send, once it and its cost are on disk."""
        with self._database.transaction() as sql:
            total = self.spent(terms.run_id) + rho
            sql.execute("REPLACE INTO charges VALUES (?, ?)", (terms.run_id, total))
            return self.outbox.store(terms, upload)

    def model(self) -> SharedModel | None:
        for final, settings, vector in self._database.query("SELECT * FROM model"):
            run = ForecastSettings.model_validate_json(settings)
            return SharedModel(bool(final), run, np.frombuffer(vector, "<f4"))
        return None

    def keep(self, model: SharedModel) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM model")
            row = (
                model.final,
                model.settings.model_dump_json(),
                model.vector.astype("<f4").tobytes(),
            )
            sql.execute("INSERT INTO model VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._database.close()

    def _keep_to(self, facts: dict[str, float]) -> None:
        """Counts on another grid would release the same trips a second time."""
        rows = self._database.query("SELECT facts FROM grid")
        if not rows:
            self._database.query("INSERT INTO grid VALUES (?)", json.dumps(facts))
            return
        for name, value in json.loads(rows[0][0]).items():
            if facts[name] != value:
                raise InputError(
                    f"{self._path} released counts with {name} {value}, not {facts[name]}: keep to "
                    "that, or use a new folder and add its epsilon to what these trips have cost"
                )
