"""Noise drawn ahead. Exact sampling is most of a keeper's work, and needs only the terms."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from fedmaas.privacy.noise import round_noise
from fedmaas.v1.rounds_pb2 import Block

_RUNS_AHEAD = 4


class NoiseSupply:
    """Guesses that a run's next round has the blocks of its last. One caller at a time."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "noise")
        self._ahead: dict[tuple[tuple[int, int], ...], Future[NDArray[np.uint32]]] = {}

    def take(self, blocks: Sequence[Block]) -> NDArray[np.uint32]:
        """Noise that nobody else has been or will be given."""
        layout = tuple((block.length, block.noise_scale) for block in blocks)
        drawn = self._ahead.pop(layout, None)
        noise = drawn.result() if drawn else round_noise(blocks)
        if any(block.noise_scale for block in blocks):
            if len(self._ahead) == _RUNS_AHEAD:
                self._ahead.pop(next(iter(self._ahead))).cancel()
            # Copies, since the caller's message may change while the thread reads it.
            copies = [Block(length=length, noise_scale=scale) for length, scale in layout]
            self._ahead[layout] = self._thread.submit(round_noise, copies)
        return noise

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
