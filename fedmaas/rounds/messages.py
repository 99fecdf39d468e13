"""The messages of `rounds.proto` that hold arrays, unpacked. Their fields are documented there."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedmaas.arrays import Ints, Tensors
from fedmaas.errors import FedmaasError
from fedmaas.v1.rounds_pb2 import RefusalReason, RoundTerms, RunKind


def _nobody() -> Ints:
    return np.empty(0, np.uint32)


@dataclass(frozen=True, eq=False)
class Roster:
    name: str
    kind: RunKind.ValueType
    simulated: bool
    consumers: Ints = field(default_factory=_nobody)
    columns: tuple[str, ...] = ()
    traits: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Task:
    cohort: Ints = field(default_factory=_nobody)
    sample_counts: Ints = field(default_factory=_nobody)
    sample_indices: Ints = field(default_factory=_nobody)
    travellers: Ints = field(default_factory=_nobody)
    travel_steps: int = 0


@dataclass(frozen=True, eq=False)
class Assignment:
    terms: RoundTerms
    settings: str
    model: Tensors
    task: Task


@dataclass(frozen=True, eq=False)
class Upload:
    vector: NDArray[Any]
    contributors: Ints
    seals: tuple[bytes, ...] = ()
    spent: Ints = field(default_factory=_nobody)
    buffer_lengths: Ints = field(default_factory=_nobody)


class Refusal(FedmaasError):
    def __init__(self, reason: RefusalReason.ValueType, message: str) -> None:
        super().__init__(message)
        self.reason = reason
