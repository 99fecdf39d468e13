"""What Prometheus sees of rounds. Outcomes come from the sum alone, noise included."""

from prometheus_client import Counter, Gauge, Histogram

from fedmaas.v1.rounds_pb2 import RoundReport

_ROUNDS = Counter("fedmaas_rounds", "Rounds, by how they ended.", ["kind", "outcome"])
_DROPOUTS = Counter("fedmaas_dropouts", "Chosen contributors who were not in a sum.", ["kind"])
_PHASES = Histogram(
    "fedmaas_round_phase_seconds",
    "The time of each phase of a round.",
    ["kind", "phase"],
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120),
)
_COHORT = Gauge("fedmaas_cohort_size", "Contributors in the latest sum.", ["kind"])
_VERSION = Gauge("fedmaas_model_version", "Rounds applied to the current run's model.", ["kind"])
_WAITING = Gauge("fedmaas_run_waiting", "1 while a run cannot open a round.", ["kind"])
_EPSILON = Gauge("fedmaas_epsilon", "The most that a contributor has spent in this run.", ["kind"])
_FIGURES = Gauge(
    "fedmaas_training_figure",
    "Loss, profit, satisfaction and regret, read from the latest sum.",
    ["kind", "figure"],
)


class RoundMetrics:
    """For one kind of run."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self.applied = _ROUNDS.labels(kind, "applied")
        self.abandoned = _ROUNDS.labels(kind, "abandoned")
        self.dropouts = _DROPOUTS.labels(kind)
        self.waiting = _WAITING.labels(kind)
        self.collect, self.unmask, self.apply, self.commit = (
            _PHASES.labels(kind, phase) for phase in ("collect", "unmask", "apply", "commit")
        )

    def show(self, report: RoundReport) -> None:
        _COHORT.labels(self._kind).set(report.cohort)
        _VERSION.labels(self._kind).set(report.model_version)
        for name, value in report.figures.items():
            _FIGURES.labels(self._kind, name).set(value)

    def show_epsilon(self, epsilon: float) -> None:
        _EPSILON.labels(self._kind).set(epsilon)
