"""Predictions as a folder of parts."""

import pandas as pd
import pytest

import dist_dignn
from dist_dignn.errors import InputError
from dist_dignn.prediction import outputs, prediction_folder
from tests.support.tables import customers, importer


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = importer(tmp_path_factory.mktemp("folders"))(*customers())
    return dist_dignn.load(dist_dignn.train(graph.path, model="dignn", hidden=8, epochs=3, quiet=True).out)


@pytest.mark.parametrize("query", [{"embeddings": True}, {"threshold": 0.5}, {"flag": 7}, {"unlabelled": True}])
def test_the_parts_hold_what_one_file_does_and_replace_earlier_ones(query, model, tmp_path, monkeypatch):
    monkeypatch.setattr(outputs, "BLOCK_ELEMENTS", 5000)
    expected = model.write(tmp_path / "p.parquet", **query)
    for size in (1000, 2**20):
        monkeypatch.setattr(prediction_folder, "PART_BYTES", size)
        assert model.write(f"{tmp_path}/p/", **query) == pytest.approx(expected)
        pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "p"), pd.read_parquet(tmp_path / "p.parquet"))
        assert len(list((tmp_path / "p").iterdir())) > 2 or size > 1000 or "unlabelled" in query
    assert sorted(path.name for path in (tmp_path / "p").iterdir()) == ["_SUCCESS", "part-00000-00000.parquet"]


def test_a_failure_keeps_the_earlier_parts_and_other_files_are_never_replaced(model, tmp_path):
    model.write(f"{tmp_path}/p/")
    before = {path: path.read_bytes() for path in (tmp_path / "p").iterdir()}
    with pytest.raises(InputError, match="--flag is -1"):
        model.write(f"{tmp_path}/p/", flag=-1)
    assert {path: path.read_bytes() for path in (tmp_path / "p").iterdir()} == before
    (tmp_path / "p/nodes.csv").write_text("id\n1\n")
    with pytest.raises(InputError, match=r"holds nodes.csv, which is no part of predictions"):
        model.write(f"{tmp_path}/p/", overwrite=True)
