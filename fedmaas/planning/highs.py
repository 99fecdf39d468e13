"""Running HiGHS so that no answer is used unchecked."""

import time

import highspy

Status = highspy.HighsModelStatus


class Stopped(Exception):
    """The solver reached a limit of time, size or precision before it had a proof."""


def new_solver(**options: str | float | bool) -> highspy.Highs:
    # `threads` stays unset: HiGHS fails if it differs from that of an earlier run in the process.
    solver = highspy.Highs()
    for name, value in ({"output_flag": False} | options).items():
        solver.setOptionValue(name, value)
    return solver


def seconds_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise Stopped
    return left


def run(solver: highspy.Highs, deadline: float) -> Status:
    # HiGHS counts its limit over all the runs of a solver.
    solver.setOptionValue("time_limit", solver.getRunTime() + seconds_left(deadline))
    solver.run()
    return solver.getModelStatus()
