"""The learner's settings. The defaults suit private rounds, and `PAPER` gives Table II."""

from typing import Annotated, Any

from pydantic import Field

from fedmaas.learning.policy import Activation
from fedmaas.settings import Settings

Layers = Annotated[tuple[Annotated[int, Field(ge=1, le=1024)], ...], Field(max_length=4)]
Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(gt=0, le=1)]


class LearningSettings(Settings):
    actor_layers: Layers = ()
    """The width of each hidden layer of the actor."""
    critic_layers: Layers = (32, 32)
    """The width of each hidden layer of the critic."""
    activation: Activation = "softmax"
    """What turns the actor's three outputs into weights."""

    discount: float = Field(0.8, ge=0, lt=1)
    """Gamma of equation 8."""
    tau: Rate = 0.1
    """How far the targets move towards their networks in a round (equations 10 and 11)."""
    actor_rate: Rate = 0.02
    """Adam's learning rate for the actor."""
    critic_rate: Rate = 0.01
    """Adam's learning rate for the critic."""
    final_rate: Share = 0.0
    """The share of each learning rate that is left at the end of the run."""

    random_start: Share = 0.5
    """The chance of uniformly random weights in the first round."""
    random_end: Share = 0.05
    """That chance at the end of the run. It falls geometrically."""

    warm_up: float = Field(0.15, ge=0, lt=1)
    """The share of the run for which the actor is still, while the critic finds the values."""
    saturation_penalty: float = Field(0.002, ge=0)
    """The cost of the actor's squared outputs before the activation."""

    unit_gradients: bool = True
    """Scale each block of a consumer's gradient to norm 1, the most that clipping lets through."""
    actor_budget: float = Field(0.15, gt=0, lt=1)
    """The actor's share of a round's privacy budget. The critic has the rest."""


PAPER: dict[str, Any] = {
    "actor_layers": (256, 256),
    "critic_layers": (256, 256),
    "activation": "sigmoid",
    "discount": 0.99,
    "tau": 0.001,
    "actor_rate": 1e-4,
    "critic_rate": 3e-4,
    "final_rate": 1.0,
    "random_start": 1.0,
    "random_end": 0.995**2000,
    "unit_gradients": False,
    # Not in the paper. With both at 0, the actor saturates and stays there.
    "warm_up": 0.1,
    "saturation_penalty": 0.002,
}
"""Table II, for 2,000 episodes of 100 rounds."""
