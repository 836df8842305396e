import random
from itertools import permutations
from math import inf

import pytest

from regfix.analysis.pressure.scheduling import Graph, Held, bottom_up, moved_in, tidied, top_down


def random_graph(seed, size):
    draw = random.Random(seed)
    before, values = [0] * size, []
    for node in range(size - 1):
        users = draw.sample(range(node + 1, size), min(draw.randint(1, 2), size - node - 1))
        for user in users:
            before[user] |= 1 << node
        values.append(Held(sum(1 << each for each in (node, *users)), draw.choice((1, 2, 4))))
    return Graph(before, values, [0] * size)


def is_legal(graph, order):
    done = 0
    for node in order:
        if graph.before[node] & ~done:
            return False
        done |= 1 << node
    return sorted(order) == list(range(len(graph)))


@pytest.mark.parametrize("search", [top_down, bottom_up])
def test_a_wide_beam_finds_the_least_peak(search):
    for seed in range(12):
        graph = random_graph(seed, 7)
        least = min(graph.peak(o) for o in permutations(range(7)) if is_legal(graph, o))
        order = search(graph, 64)
        assert is_legal(graph, order)
        assert graph.peak(order) == least


def test_tidying_keeps_an_order_legal_and_its_peak():
    moves_before = moves_after = 0
    for seed in range(12):
        graph = random_graph(seed, 30)
        order = top_down(graph, 4)
        tidy = tidied(graph, order, inf)
        assert is_legal(graph, tidy)
        assert graph.peak(tidy) <= graph.peak(order)
        moves_before += len(moved_in(order, [1] * 30))
        moves_after += len(moved_in(tidy, [1] * 30))
    assert moves_after < moves_before


def test_the_smaller_statements_are_the_ones_that_move():
    assert moved_in((1, 2, 0), [1, 1, 1]) == {0}
    assert moved_in((1, 2, 0), [9, 1, 1]) == {1, 2}
