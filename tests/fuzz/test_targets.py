"""The quick, seeded form of benchmarks/fuzz.py."""

import random

import pytest

from everycall._wire.apis.registry import APIS
from tests.fuzz import apis, proxy, replay_files, sockets
from tests.fuzz.mutation import Mutator
from tests.fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_changed_seeds_keep_the_invariants(name):
    seeds, chance = TARGETS[name].seeds(), random.Random(1)
    mutator = Mutator(seeds)
    with TARGETS[name].checking() as check:
        for _ in range(50 if name == "proxy" else 200):
            check(mutator.mutate(chance.choice(seeds), chance))


def test_the_seeds_reach_every_api():
    requests = [
        *map(apis.check, apis.seeds()),
        *(each for seed in sockets.seeds() for each in sockets.check(seed)),
    ]
    assert {request.api for request in requests if request} == set(APIS)


def test_the_replay_seeds_answer_their_requests():
    """Of each endpoint's seven files, three hold no whole reply."""
    with replay_files.checking() as check:
        assert list(map(check, replay_files.seeds())) == [1, 0, 0, 1, 1, 1, 0] * 5


def test_the_proxy_seeds_are_both_passed_and_turned_away():
    with proxy.checking() as check:
        assert set(map(check, proxy.seeds())) == {101, 200, 400, 403, 404}
