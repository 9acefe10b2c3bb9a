"""A store that ``--overwrite`` replaces under a reader is not called damaged."""

import pytest

from dist_dignn.errors import DamagedError, InputError
from dist_dignn.graph.generate import Recipe, generate
from dist_dignn.graph.store import publish_store
from dist_dignn.partition import ensure_partition
from dist_dignn.storage import Location


def publish(folder, nodes=50):
    return publish_store(generate(Recipe(nodes=nodes, edges=200)), Location.of(folder / "G"), overwrite=True)


@pytest.mark.parametrize("nodes", [50, 60], ids=["the same graph", "another"])
def test_a_reader_of_the_old_store_is_told_that_it_was_replaced(nodes, tmp_path):
    store = publish(tmp_path)
    publish(tmp_path, nodes)
    with pytest.raises(InputError, match="G was replaced while this command was reading it"):
        store.edges()


def test_so_is_a_reader_of_its_partition(tmp_path, cache):
    partition = ensure_partition(publish(tmp_path), 1, cache)
    publish(tmp_path, 60)
    with pytest.raises(InputError, match="G was replaced while this command was reading it"):
        partition.load(0)


def test_a_shard_that_is_lost_from_the_current_store_is_damage(tmp_path, cache):
    partition = ensure_partition(publish(tmp_path), 1, cache)
    (partition.location / "shard-0.arrow").remove()
    with pytest.raises(DamagedError, match=r"shard-0\.arrow is missing"):
        partition.load(0)
