"""Wires the roles together, scores the result and writes the report."""

from typing import TYPE_CHECKING

from fedmaas.lazy import lazy_names

if TYPE_CHECKING:
    from fedmaas_simulation.comparison import compare
    from fedmaas_simulation.evaluation import evaluate
    from fedmaas_simulation.experiment import simulate
else:
    __getattr__ = lazy_names(
        __name__, compare="comparison", evaluate="evaluation", simulate="experiment"
    )

__all__ = ["compare", "evaluate", "simulate"]
