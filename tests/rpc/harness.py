"""Runs asyncio services beside a synchronous test."""

import asyncio
import threading
import time
from contextlib import contextmanager

import pytest


@contextmanager
def in_background(context):
    """Enter an async context manager on an event loop of its own."""
    entered, state = threading.Event(), {}

    async def hold():
        state["loop"], state["leave"] = asyncio.get_running_loop(), asyncio.Event()
        try:
            async with context as state["value"]:
                entered.set()
                await state["leave"].wait()
        except Exception as error:
            state["error"] = error
        finally:
            entered.set()

    thread = threading.Thread(target=asyncio.run, args=(hold(),), daemon=True)
    thread.start()
    entered.wait()
    if "value" in state:
        try:
            yield state["value"]
        finally:
            state["loop"].call_soon_threadsafe(state["leave"].set)
            thread.join()
    if "error" in state:
        raise state["error"]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            pytest.fail("the condition never came true")
        time.sleep(0.01)
    return result
