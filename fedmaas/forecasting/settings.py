"""The settings of a forecasting run, which the coordinator publishes to every node."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from fedmaas.settings import Settings

FORMAT = 1
"""Of the model's inputs and parameters. Nodes with different formats cannot train together."""
WEEK_SECONDS = 7 * 86_400
MAX_NODES = 100
_MAX_ACTIVATIONS = 20_000_000  # in one layer; a gradient step then takes a few GB


class Layout(Settings):
    """What a node and a run must agree on."""

    interval: int = Field(default=3600, ge=60, le=4 * WEEK_SECONDS)
    """Seconds from one count to the next."""
    horizon: int = Field(default=24, ge=1, le=1000)
    """How many steps ahead each forecast reaches."""
    covariates: tuple[str, ...] = Field(default=(), max_length=32)
    """Columns that every provider has and that are known ahead, such as a weather forecast."""
    past_covariates: tuple[str, ...] = Field(default=(), max_length=32)
    """Columns that every provider has and that are known only up to the cutoff."""

    @property
    def shared_covariates(self) -> tuple[str, ...]:
        return (*self.covariates, *self.past_covariates)

    @property
    def columns(self) -> tuple[str, ...]:
        """The shared covariates, as a roster lists them."""
        past = (f"{name} (past)" for name in self.past_covariates)
        return tuple(sorted((*self.covariates, *past)))

    @property
    def traits(self) -> dict[str, str]:
        return {"interval": str(self.interval), "horizon": str(self.horizon), "format": str(FORMAT)}

    def mismatch(self, traits: Mapping[str, str], columns: Sequence[str]) -> str | None:
        """How a node with this roster differs, if it does."""
        for name, value in self.traits.items():
            if traits.get(name) != value:
                return f"its {name} is {traits.get(name)} and the run's is {value}"
        if tuple(sorted(columns)) != self.columns:
            return f"its covariates are {sorted(columns)} and the run's are {list(self.columns)}"
        return None


class ForecastSettings(Layout):
    seed: int = Field(default=0, ge=0)
    """Fixes the first parameters and the order of the windows, and never the noise."""
    nodes: int = Field(default=2, ge=2, le=MAX_NODES)
    """How many nodes must be connected before the first round. Later rounds need two."""
    rounds: int = Field(default=8, ge=1, le=10_000)
    """How many times the nodes' updates are averaged."""
    round_deadline: float = Field(default=600, gt=0)
    """Seconds that a node has to answer before the round goes on without it."""
    local_steps: int = Field(default=100, ge=1, le=10_000)
    """Gradient steps that a node takes in a round. One with little history takes fewer."""
    tuning_steps: int = Field(default=200, ge=0, le=100_000)
    """Gradient steps on recent weeks that end the tuning of a node's own copy."""
    batch: int = Field(default=64, ge=1, le=4096)
    """Windows in a gradient step."""
    learning_rate: float = Field(default=0.008, gt=0, le=1)
    """Adam's rate in the first round. It decays to the last."""
    context: int = Field(default=24, ge=1, le=1000)
    """Steps before the cutoff that the encoder reads. Earlier weeks are inputs of their own."""
    width: int = Field(default=16, ge=4, le=96)
    """The size of the model's hidden state."""
    heads: int = Field(default=4, ge=1, le=16)
    """Attention heads."""
    validation_days: int = Field(default=14, ge=1, le=366)
    """The last days of history, held out to pick the tuned copy and to size its intervals."""
    upload_clip: float = Field(default=20.0, gt=0, le=1000)
    """The largest L2 norm of the change that a node uploads."""
    upload_noise: float = Field(default=0.0002, ge=0, le=100)
    """The noise that a node adds to each uploaded value, as a multiple of `upload_clip`."""
    provider_epsilon: float | None = Field(default=None, ge=0.1)
    """Replaces `upload_noise` by as much as hides a whole provider at this epsilon."""
    delta: float = Field(default=1e-5, gt=0, lt=1)
    """The delta that goes with the uploads' epsilon."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads {self.heads}")
        per_step = self.width + self.heads * self.horizon / 8
        if self.batch * (self.context + self.horizon) * per_step > _MAX_ACTIVATIONS:
            raise ValueError("a step would take too much memory: lower batch, context or horizon")
        return self


class Source(Settings):
    """How to read one provider's files."""

    time_column: str = ""
    """The column of times, if it is not the first and has no usual name such as `ds`."""
    series_column: str = ""
    """In a long table, the column that names the series, if it is not such as `unique_id`."""
    count_column: str = ""
    """In a long table, the column of counts, if it is not such as `y`."""
    place_column: str = ""
    """Reads each row as one trip from the place in this column. TLC's layouts need none."""
    series: tuple[str, ...] = ()
    """The series or places to keep. By default, all that appear."""
    absent_is_zero: bool = False
    """Whether a row that a long table leaves out, or a day without any trip, counts as zero."""
    timezone: str = ""
    """The wall clock that demand follows, such as America/New_York."""
    holidays: str = "US"
    """Whose public holidays to use: a code such as US, GB-ENG or DE-BY, or nothing."""
    private_covariates: tuple[str, ...] = Field(default=(), max_length=32)
    """Columns known ahead that only this provider's own copy of the model reads."""
    epsilon: float | Literal["off"] = 1.0
    """What the noised counts reveal of one trip, from 0.01 to 20, or `off` for exact counts."""

    @property
    def trip_epsilon(self) -> float | None:
        return None if self.epsilon == "off" else self.epsilon

    @field_validator("epsilon")
    @classmethod
    def _usable_epsilon(cls, value: float | str) -> float | str:
        if not isinstance(value, str) and not 0.01 <= value <= 20:
            raise ValueError("it should be from 0.01 to 20, or off")
        return value

    @field_validator("timezone")
    @classmethod
    def _known_timezone(cls, name: str) -> str:
        if name and name not in available_timezones():
            raise ValueError("it should be an IANA name such as America/New_York")
        return name
