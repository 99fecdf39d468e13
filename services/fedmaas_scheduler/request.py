"""A real consumer's request. It is checked alone, before it joins a batch."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

from fedmaas.errors import InputError
from fedmaas.planning.network import LARGEST
from fedmaas.planning.requests import WEIGHT_COLUMNS

ID_LENGTHS = range(16, 129)
MAX_NAME = 1000


@dataclass(frozen=True)
class LiveRequest:
    request_id: str
    origin: str
    destination: str
    weights: tuple[float, ...]
    departure: float | None = None

    def __post_init__(self) -> None:
        check_id(self.request_id)
        if max(len(self.origin), len(self.destination)) > MAX_NAME:
            raise InputError(f"a place's name has at most {MAX_NAME} characters")
        if len(self.weights) != len(WEIGHT_COLUMNS):
            raise InputError(f"give three weights: {', '.join(WEIGHT_COLUMNS)}")
        for column, weight in zip(WEIGHT_COLUMNS, self.weights, strict=True):
            if not 0 <= weight <= LARGEST:
                raise InputError(f"{column}: {weight:g} must be a number from 0 to {LARGEST:g}")

    @property
    def shares(self) -> list[float]:
        """Weights that sum to 1, so that large ones buy no priority."""
        total = sum(self.weights)
        return [weight / total if total else 1 / 3 for weight in self.weights]

    @cached_property
    def digest(self) -> bytes:
        """Tells a retry from another request with the same id."""
        numbers = [float(number) for number in (*self.weights, self.departure or 0)]
        text = repr((self.origin, self.destination, numbers))
        return hashlib.blake2b(text.encode(), digest_size=16).digest()


def check_id(request_id: str) -> None:
    if len(request_id) not in ID_LENGTHS or not request_id.isprintable():
        raise InputError(
            f"a request id has {ID_LENGTHS[0]} to {ID_LENGTHS[-1]} printable characters: "
            "use a random UUID"
        )
