"""A simulation's settings: a run's, plus those that each role would otherwise set for itself."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, model_validator

from fedmaas.population.episode import EPISODE_CONSUMERS
from fedmaas.run_settings import RunSettings, resolve
from fedmaas.settings import Values
from fedmaas_consumer.simulated import MAX_TRANSITIONS

_PRESETS: Mapping[str, Values] = {"paper": {"agents": 1, "compare_biased": True}}


class SimulationSettings(RunSettings):
    city: str = "manhattan"
    """A bundled city's name, or a city folder."""
    consumers: int = Field(3_200, ge=EPISODE_CONSUMERS, le=1_000_000)
    """The simulated consumers who train."""
    agents: int = Field(2, ge=1, le=1_000)
    """The agents that host them, in equal blocks."""
    keepers: int = Field(1, ge=1, le=8)
    """Each keeper adds the full noise, so that one honest keeper is enough."""
    consumer_budget: float = Field(0.0, ge=0, le=100)
    """The epsilon at which the agents stop, whatever the run asks for. 0 means the run's own."""
    scoring_episodes: int = Field(300, ge=2, le=20_000)
    """The episodes of fresh consumers on which each policy is scored."""
    compare_biased: bool = False
    """Also train with the biased sampler, for the paper's figure 5."""

    @model_validator(mode="after")
    def _can_be_simulated(self) -> Self:
        if self.population == "real":
            raise ValueError(
                "a simulation has no real consumers: use the private preset, or start the run on "
                "a coordinator with `fedmaas runs start`"
            )
        if self.agents > self.consumers:
            raise ValueError(f"agents={self.agents} cannot be more than consumers={self.consumers}")
        if self.privacy.protocol != "plain" and self.privacy.min_cohort > self.consumers:
            raise ValueError(
                f"privacy.min_cohort={self.privacy.min_cohort} needs at least as many consumers, "
                f"not {self.consumers}"
            )
        if (hosted := self.blocks[0]) * self.buffer > MAX_TRANSITIONS:
            raise ValueError(
                f"buffer={self.buffer} for {hosted:,} consumers passes one agent's limit of "
                f"{MAX_TRANSITIONS:,} transitions: lower buffer, or raise agents"
            )
        if self.sampler != "rotation" and self.consumers * self.buffer < self.samples:
            raise ValueError(
                f"all buffers together never hold samples={self.samples}, so nothing would be "
                "learned: lower samples, or raise buffer or consumers"
            )
        if self.compare_biased and self.sampler != "union":
            raise ValueError("compare_biased needs sampler=union: set compare_biased=false")
        return self

    @property
    def run(self) -> RunSettings:
        """What the coordinator is told."""
        return RunSettings(**{name: getattr(self, name) for name in RunSettings.model_fields})

    @property
    def largest_cohort(self) -> int:
        """Dropouts leave turns for the last rounds, which may then ask everyone."""
        return self.consumers if self.dropout else -(-self.consumers * self.turns // self.rounds)

    @property
    def blocks(self) -> list[int]:
        """The number of consumers that each agent hosts."""
        return [len(range(block, self.consumers, self.agents)) for block in range(self.agents)]


def simulation_settings(values: Mapping[str, Any]) -> SimulationSettings:
    """Lay dotted or nested `values` over the preset that they name."""
    preset = dict(_PRESETS.get(str(values.get("preset")), {}))
    if values.get("sampler", "union") != "union":
        preset.pop("compare_biased", None)
    return resolve(preset | dict(values), SimulationSettings)
