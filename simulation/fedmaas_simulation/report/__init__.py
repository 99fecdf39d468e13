"""Reports: each is one HTML file that needs no network and runs no script."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fedmaas_simulation.result import Result


def render(result: "Result") -> str:
    """A run's `report.html`."""
    # Not at the top, so that a forecast's report does not load the planner.
    from fedmaas_simulation.report.run import run_page

    return run_page(result)
