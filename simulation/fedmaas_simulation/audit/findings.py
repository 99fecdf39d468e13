"""The whole audit: each protocol under each method."""

from contextlib import closing
from dataclasses import asdict
from typing import Any

from fedmaas.learning.policy import Policy
from fedmaas.learning.settings import PAPER
from fedmaas.population.episode import EPISODE_STEPS
from fedmaas.settings import Values
from fedmaas_keeper.keeper import Keeper
from fedmaas_simulation.audit.canaries import bound_epsilon
from fedmaas_simulation.audit.profiles import COHORT, read_profiles
from fedmaas_simulation.audit.weights import personal_weights, sharing
from fedmaas_simulation.experiment import Progress, make_world
from fedmaas_simulation.settings import simulation_settings

_COHORTS = 10
_WIDE_COHORTS = 3  # Exact noise for the paper's critic takes over a second a round.
_STAGE = "auditing"

# Each consumer lives through an episode in turn, and is sampled from the next round on.
PAPER_RUN: Values = {"preset": "paper", "steps_per_round": EPISODE_STEPS, "rounds": COHORT + 1}


def masked_run(protocol: str, rounds: int) -> Values:
    """A consumer's whole budget goes on these few rounds, so each has less noise than usual."""
    return {"privacy.protocol": protocol, "rounds": rounds, "privacy.rounds_per_consumer": rounds}


def wide_run(protocol: str) -> Values:
    """The paper's critic has more units to read, and one sample each reaches the fewest of them."""
    return masked_run(protocol, 1) | {
        "learning.critic_layers": PAPER["critic_layers"],
        "samples": 1,
    }


def audit(
    city: str = "manhattan",
    seed: int = 0,
    policy: Policy | None = None,
    progress: Progress = lambda stage, done, size: None,
) -> dict[str, dict[str, Any]]:
    """The findings for `paper`, `sum_only` and `private`, all on simulated consumers."""
    private, paper = (
        simulation_settings({"preset": p, "seed": seed}) for p in ("private", "paper")
    )
    world, seeds = make_world(city, seed), [(seed + n) % 2**63 for n in range(_COHORTS)]
    weights = personal_weights(world, private.consumers, seed, policy)
    with closing(Keeper(None)) as keeper:
        progress(_STAGE, 0, 3)
        reading = read_profiles(world, PAPER_RUN, seeds, keeper)
        shared = sharing(weights, paper.weight_grid)
        findings = {"paper": asdict(reading) | {"epsilon": None, "weights": asdict(shared)}}
        for protocol in ("sum_only", "private"):
            progress(_STAGE, len(findings), 3)
            wide = read_profiles(world, wide_run(protocol), seeds[:_WIDE_COHORTS], keeper)
            findings[protocol] = {
                **asdict(read_profiles(world, masked_run(protocol, 6), seeds, keeper)),
                "with_paper_critic": asdict(wide),
                **asdict(bound_epsilon(protocol, seed, keeper)),
                "weights": asdict(sharing(weights, private.weight_grid)),
            }
        progress(_STAGE, 3, 3)
    return findings
