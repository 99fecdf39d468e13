import secrets
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedmaas.errors import InputError
from fedmaas.privacy.masking import SEAL_BYTES, BadSeal
from fedmaas.privacy.summing import unmask
from fedmaas.v1.keeper_pb2 import UnmaskRequest
from fedmaas_keeper.keeper import FILE_NAME, Keeper
from tests.privacy.rounds import sum_of, terms_for, upload_of


@pytest.fixture
def keeper(tmp_path):
    with closing(Keeper(tmp_path)) as keeper:
        yield keeper


def request_to(keeper, agents=3, **fields):
    terms = terms_for(keeper.public_key(), **{"noise_scale": 10_000} | fields)
    return sum_of(terms, agents).requests()[0]


def with_seals(request, seals):
    return UnmaskRequest(terms=request.terms, seals=seals)


def test_a_retry_gets_the_same_bytes_in_any_order_and_after_a_restart(keeper, tmp_path):
    request = request_to(keeper)
    first = keeper.unmask(request)
    keeper.close()
    with closing(Keeper(tmp_path)) as restarted:
        assert restarted.unmask(request) == first
        assert restarted.unmask(with_seals(request, request.seals[::-1])) == first
        with pytest.raises(InputError, match="has answered another request"):
            restarted.unmask(with_seals(request, request.seals[1:]))


@given(st.lists(st.integers(0, 4), max_size=6))
def test_no_other_choice_of_seals_is_answered_for_the_same_round(picks):
    with closing(Keeper(None)) as keeper:
        request = request_to(keeper, agents=5)
        first = keeper.unmask(with_seals(request, request.seals[:3]))
        second = with_seals(request, [request.seals[pick] for pick in picks])
        if sorted(picks) == [0, 1, 2]:
            assert keeper.unmask(second) == first
        else:
            with pytest.raises(InputError, match="has answered another request"):
                keeper.unmask(second)


def test_a_past_round_is_not_answered_with_fresh_noise(keeper):
    first = request_to(keeper)
    keeper.unmask(first)
    keeper.unmask(request_to(keeper, round=2))
    with pytest.raises(InputError, match="round 2"):
        keeper.unmask(first)
    assert keeper.unmask(request_to(keeper, run_id="another")).contributors == 3


def test_of_racing_requests_to_two_processes_on_one_log_only_one_is_answered(keeper, tmp_path):
    request = request_to(keeper, agents=9)
    with closing(Keeper(tmp_path)) as twin, ThreadPoolExecutor(4) as threads:
        calls = [
            threads.submit((keeper, twin)[n % 2].unmask, with_seals(request, request.seals[:n]))
            for n in range(2, 10)
        ]
        refused = [isinstance(call.exception(), InputError) for call in calls]
    assert sorted(refused) == [False] + [True] * 7


ALTERATIONS = {
    "run": lambda terms: setattr(terms, "run_id", "another"),
    "round": lambda terms: setattr(terms, "round", 2),
    "model": lambda terms: setattr(terms, "model_version", 1),
    "cohort": lambda terms: setattr(terms, "min_cohort", 1),
    "noise": lambda terms: setattr(terms.blocks[0], "noise_scale", 0),
    "bound": lambda terms: setattr(terms.blocks[0], "norm_bound", 1),
    "length": lambda terms: setattr(terms.blocks[0], "length", 4),
    "blocks": lambda terms: terms.blocks.add(name="more", length=8),
    "keepers": lambda terms: terms.keepers.append(bytes(32)),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_seals_do_not_open_under_altered_terms(keeper, alter):
    request = request_to(keeper)
    alter(request.terms)
    with pytest.raises(BadSeal, match="made for other terms"):
        keeper.unmask(request)


@given(st.integers(0, 2), st.integers(0, 8 * SEAL_BYTES - 1))
def test_a_damaged_seal_is_named_and_the_round_stays_open(position, bit):
    with closing(Keeper(None)) as keeper:
        request = request_to(keeper)
        seals = list(request.seals)
        seals[position] = (int.from_bytes(seals[position]) ^ 1 << bit).to_bytes(SEAL_BYTES)
        with pytest.raises(BadSeal) as refusal:
            keeper.unmask(with_seals(request, seals))
        assert refusal.value.position == position
        assert keeper.unmask(request).contributors == 3


@pytest.mark.parametrize("seal", [b"", b"short", bytes(SEAL_BYTES), bytes(10_000)])
def test_bytes_that_are_no_seal_are_refused(keeper, seal):
    with pytest.raises(BadSeal):
        keeper.unmask(with_seals(request_to(keeper), [seal]))


def test_a_repeated_seed_is_refused_even_under_a_new_seal(keeper, monkeypatch):
    request = request_to(keeper)
    with pytest.raises(BadSeal, match="seal 3 repeats a seed"):
        keeper.unmask(with_seals(request, [*request.seals, request.seals[0]]))
    monkeypatch.setattr(secrets, "token_bytes", bytes)
    with pytest.raises(BadSeal, match="seal 1 repeats a seed"):
        keeper.unmask(request_to(keeper))


@pytest.mark.parametrize(("in_terms", "own"), [(5, 2), (0, 5)])
def test_the_cohort_is_counted_from_inside_the_seals_against_the_higher_minimum(in_terms, own):
    with closing(Keeper(None, own)) as keeper:
        terms = terms_for(keeper.public_key(), min_cohort=in_terms)
        seals = [upload_of(terms, contributors=hosted).seals[0] for hosted in (4, 1)]
        for few in ([], seals[:1]):
            with pytest.raises(InputError, match="too small: the keeper needs 5"):
                keeper.unmask(UnmaskRequest(terms=terms, seals=few))
        assert keeper.unmask(UnmaskRequest(terms=terms, seals=seals)).contributors == 5


def test_losing_the_log_retires_the_key(keeper, tmp_path):
    request = request_to(keeper)
    keeper.unmask(request)
    keeper.close()
    (tmp_path / FILE_NAME).unlink()
    with closing(Keeper(tmp_path)) as reborn, pytest.raises(InputError, match="do not name this"):
        reborn.unmask(request)


def test_the_file_that_holds_the_key_holds_the_answers_without_a_clean_stop(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    Keeper(old).close()  # as `fedmaas keeper-key` does
    with closing(Keeper(old)) as keeper:
        request = request_to(keeper)
        answer = keeper.unmask(request)
        shutil.copytree(old, new, ignore=shutil.ignore_patterns("*-wal", "*-shm"))
    with closing(Keeper(new)) as moved:
        assert moved.unmask(request) == answer


def test_noise_drawn_ahead_is_used_once_and_only_at_its_own_scale(keeper):
    seen = set()
    for number, scale in enumerate([10**6] * 3 + [10**4, 10**6, 10, 100, 1000, 10**5, 10**4], 1):
        terms = terms_for(keeper.public_key(), length=200, noise_scale=scale, round=number)
        masked = sum_of(terms)
        noise = unmask(masked.total, [keeper.unmask(*masked.requests())], terms.blocks) * 1000
        assert 0.6 < np.std(noise) / scale < 1.4
        seen.add(noise.tobytes())
    assert len(seen) == 10


@pytest.mark.parametrize(
    ("fields", "seals", "remedy"),
    [
        ({"length": 2**22 + 1}, 0, "4,194,304 values"),
        ({"length": 2**20 + 1, "noise_scale": 1}, 0, "smaller model"),
        ({"length": 2**22}, 2049, "smaller cohort"),
        ({}, 100_001, "smaller cohort"),
        ({"round": 2**63}, 0, "a round from 1"),
        ({"blocks": []}, 0, "blocks"),
    ],
)
def test_a_request_past_the_limits_is_refused_before_any_work(keeper, fields, seals, remedy):
    request = UnmaskRequest(terms=terms_for(keeper.public_key(), **fields), seals=[b""] * seals)
    with pytest.raises(InputError, match=remedy):
        keeper.unmask(request)
