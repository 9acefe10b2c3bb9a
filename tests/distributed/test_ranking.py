"""Orders and deliveries among workers, one of which has nothing."""

import numpy as np
import pytest

from dist_dignn.distributed.arrays import Delivery, joined
from dist_dignn.distributed.owners import Owners
from dist_dignn.distributed.ranking import Quantiles, distinct_share, runs

VALUES = np.random.default_rng(0).integers(300, size=1000) / 7
SHARES = [slice(0, 900), slice(0, 0), slice(900, None)]


def ranked(group):
    own = VALUES[SHARES[group.rank]]
    return runs(group, own), distinct_share(group, own), Quantiles(group, [np.sort(own)]).median()


def test_runs_distinct_values_and_the_median_are_those_of_all_values(workers):
    found, shares, medians = zip(*workers(3).call(ranked), strict=True)
    expected = [np.searchsorted(np.sort(VALUES), VALUES, side) for side in ("left", "right")]
    np.testing.assert_array_equal(np.hstack(found), expected)
    np.testing.assert_array_equal(np.concatenate(shares), np.unique(VALUES))
    assert max(map(len, shares)) < 0.4 * len(np.unique(VALUES))
    assert medians == pytest.approx([np.median(VALUES)] * 3)


def delivered(group):
    ids = np.arange(1000)[SHARES[group.rank]][::-1]
    delivery = Delivery(group, ids % 2)
    arrived = delivery.sort_by(ids)
    assert delivery.send(np.empty((len(ids), 0))).shape == (len(arrived), 0)
    assert (delivery.reply(np.column_stack([arrived > 5, arrived > 950])) == (ids[:, None] > [5, 950])).all()
    owners = Owners.of(group, ids, 1000)
    asked = np.array([[999, 0], [0, 900 + group.rank]])
    assert (owners.fetch(VALUES[ids], asked) == VALUES[asked]).all()
    return arrived, joined(group, ids)


def test_rows_arrive_in_order_and_their_answers_return(workers):
    arrived, every = zip(*workers(3).call(delivered), strict=True)
    assert [some.tolist() for some in arrived] == [list(range(0, 1000, 2)), list(range(1, 1000, 2)), []]
    assert [some.tolist() for some in every] == [[*range(899, -1, -1), *range(999, 899, -1)]] * 3
