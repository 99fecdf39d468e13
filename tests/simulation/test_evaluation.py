import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import fedmaas
from fedmaas.errors import InputError
from fedmaas_simulation import simulate
from fedmaas_simulation.evaluation import evaluate
from fedmaas_simulation.scoring import fixed_policy
from tests.simulation.towns import QUICK, town

EXAMPLE = Path(__file__).parents[2] / "examples/own_behaviour.py"


def thrifty(states):
    return np.column_stack([states[:, 0], np.ones(len(states)), 1 - states[:, 0]])


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return QUICK | {"city": town(tmp_path_factory.mktemp("town"))}


@pytest.fixture(scope="module")
def run(settings, tmp_path_factory):
    return simulate(settings, out=tmp_path_factory.mktemp("run"))


def test_a_saved_policy_scores_as_it_did_in_its_run(run, settings):
    table = evaluate({"learned": fedmaas.load_policy(run.folder)}, settings).policies()
    expected = run.summary["policies"]
    assert list(table["policy"]) == list(expected)
    for figure in "profit", "satisfaction", "regret":
        assert table[figure] == pytest.approx([each[figure] for each in expected.values()])


def test_fixed_weights_and_the_oracle_are_the_ends_of_the_scale(settings):
    scored = evaluate({"equal": lambda states: [[2, 2, 2]] * len(states)}, settings)
    assert (scored.row("equal")["profit_ratio"], scored.row("equal")["oracle_share"]) == (1, 0)
    assert scored.row("oracle")["oracle_share"] == 1
    assert not scored.groups("equal")["satisfaction"].any()

    rewards = {name: s.profit.sum() - 2 * s.regret.sum() for name, s in scored.scores.items()}
    share = (rewards["random"] - rewards["fixed"]) / (rewards["oracle"] - rewards["fixed"])
    assert scored.row("random")["oracle_share"] == pytest.approx(share)


def test_the_groups_changes_add_up_to_everyones(settings):
    scored = evaluate({"thrifty": thrifty}, settings)
    table = scored.groups("thrifty", against="random")
    overall = scored.row("thrifty")["satisfaction"] - scored.row("random")["satisfaction"]
    ages = table["column"] == "age"
    assert table["satisfaction"][ages] @ table["share"][ages] == pytest.approx(overall)
    with pytest.raises(InputError, match="choose from thrifty, fixed"):
        scored.groups("thrifti")


@pytest.mark.parametrize(
    ("policies", "cause"),
    [
        (fixed_policy, "a name and a callable"),
        ({"mine": "runs/mine"}, "a name and a callable"),
        ({"fixed": thrifty}, "name of a baseline"),
        ({"mine": lambda states: [1, 1, 1]}, r"\(120, 3\) weights"),
        ({"mine": lambda states: -thrifty(states)}, "from 0 to"),
        ({"mine": lambda states: np.nan * thrifty(states)}, "from 0 to"),
    ],
)
def test_what_is_no_policy_is_refused(settings, policies, cause):
    with pytest.raises(InputError, match=cause):
        evaluate(policies, settings)


def test_a_policy_is_not_scored_on_other_columns_of_the_same_number(run, tmp_path):
    other = town(tmp_path, columns=("age", "income", "impaired"))
    with pytest.raises(InputError, match="takes the columns income, age"):
        evaluate({"mine": fedmaas.load_policy(run.folder)}, {"city": other})


def test_the_unit_of_money_changes_no_result(run, settings, tmp_path):
    in_cents = settings | {"city": town(tmp_path / "cents", money=100)}
    cents = simulate(in_cents, out=tmp_path / "run")
    ours, theirs = (each.runs["learned"].policy.actor.parameters for each in (run, cents))
    assert theirs == pytest.approx(ours, abs=1e-5)
    assert cents.metrics()["profit"] == pytest.approx(100 * run.metrics()["profit"], rel=1e-4)
    for name, score in run.scores.items():
        assert cents.scores[name].profit == pytest.approx(100 * score.profit)
        assert cents.scores[name].regret == pytest.approx(score.regret)
        assert (cents.scores[name].satisfaction == score.satisfaction).all()
        assert (cents.scores[name].link_use == score.link_use).all()
    ours, theirs = (
        evaluate({"thrifty": thrifty}, each).policies() for each in (settings, in_cents)
    )
    assert theirs["oracle_share"] == pytest.approx(ours["oracle_share"])


def test_the_example_simulates_its_own_tastes_and_retention(monkeypatch, capsys, tmp_path):
    city = town(tmp_path / "city", columns=("income", "full_time", "impaired"))
    pairs = [f"{name}={value}" for name, value in (QUICK | {"city": city}).items()]
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(tmp_path / "run"), *pairs])
    result = runpy.run_path(str(EXAMPLE), run_name="__main__")["result"]
    assert "oracle" in capsys.readouterr().out
    _, full_time, impaired = result.people.profiles.T
    time, discomfort, _ = result.people.tastes.T
    assert time / discomfort == pytest.approx((1 + 3 * full_time) / (1 + 2 * impaired))
    # The bundled rule would have consumers who stay at level 5 travel at every step.
    content = result.scores["oracle"].satisfaction > 4.8
    assert result.scores["oracle"].journeys[content].mean() == pytest.approx(88, abs=3)
