import itertools

import pytest

from daskup.infra.ssh.shares import Shares, share_out


@pytest.mark.parametrize(
    ("capacities", "workers", "shares"),
    [
        ([4], 3, Shares([3], 1)),
        ([2, 2, 2], 2, Shares([2, 2, 2], 1)),
        ([2, 2, 2], 3, Shares([2, 1, 2], 2)),
        ([1, 8, 4, 4], 9, Shares([1, 8, 4, 4], 2)),
        ([1, 8, 4], 2, Shares([1, 1, 4], 2)),
    ],
)
def test_hosts_fill_up_in_order(capacities, workers, shares):
    assert share_out(capacities, workers) == shares


def test_whole_hosts_make_up_the_count_and_none_is_overfull():
    for capacities in itertools.product((1, 2, 4), repeat=4):
        for workers in range(1, sum(capacities) + 1):
            shares = share_out(capacities, workers)
            assert all(taken <= room for taken, room in zip(shares.workers, capacities, strict=True))
            further = shares.workers[shares.first_further :]
            assert workers - shares.fixed_workers in itertools.accumulate(further, initial=0)
            assert set(further) <= {shares.node_workers}
