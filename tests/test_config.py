import re

import pytest

from benchmarks.published import PUBLISHED
from dist_dignn.config import Plan, Request
from dist_dignn.errors import InputError
from dist_dignn.graph.named import DATA_SETS
from dist_dignn.graph.sources import open_graph
from dist_dignn.planning.checks import check_fanout
from dist_dignn.planning.needs import unmet_needs
from dist_dignn.planning.presets import preset_files, with_preset
from tests.support.jobs import preset_plan
from tests.support.processes import REPOSITORY

PAPER_GRAPHS = {"chameleon", "squirrel", "penn94", "cornell5", "amherst41", "cora", "citeseer", "pubmed"}


@pytest.mark.parametrize("model", ["dignn", "dignn-rw"])
def test_every_graph_of_the_paper_has_a_preset(model):
    assert set(preset_files(model)) == {graph for graph, published_for in PUBLISHED if published_for == model}
    assert all(preset_plan(name, model=model).preset == name for name in PAPER_GRAPHS)
    chosen, measured = (preset_plan(name, model=model) for name in ("penn94", "cornell5"))
    assert chosen.model_dump(exclude={"preset", "picard_iterations"}).items() <= measured.model_dump().items()
    penn94 = preset_plan("penn94", model=model, preset="paper")
    assert (penn94.encoder, penn94.hidden, penn94.mu) == ("linkx", 32, 1.25 if model == "dignn" else 2.1)


@pytest.mark.parametrize("model", ["dignn", "dignn-rw", "dignn-deep", "gind", "gcn", "linkx"])
def test_every_preset_is_valid_and_belongs_to_a_data_set(model):
    assert preset_files(model)
    for name in preset_files(model):
        assert name in DATA_SETS and preset_plan(name, model=model).preset == name


def test_a_preset_of_our_own_is_not_passed_off_as_a_papers():
    assert preset_plan("cora", model="gind", preset="paper").alpha == 0.145
    with pytest.raises(InputError, match="has settings only for chameleon, citeseer"):
        preset_plan("amherst41", model="gind", preset="paper")
    with pytest.raises(InputError, match="give no settings for dignn-deep"):
        preset_plan("nci1", model="dignn-deep", preset="paper")


def test_arguments_beat_the_file_which_beats_the_preset(tmp_path):
    (tmp_path / "job.yaml").write_text("lr: 1e-4\nhidden: 16\n")
    config = preset_plan("cornell5", tmp_path / "job.yaml", hidden="8")
    assert (config.hidden, config.lr, config.dropout, config.tol) == (8, 1e-4, 0.5, 1e-4)
    assert "encoder" not in with_preset(Request.of({"preset": "none"}), "cornell5")
    assert preset_plan(None, preset="cora").normalize_features


def test_the_papers_own_settings_stay_available():
    config = preset_plan("cornell5", preset="paper")
    assert (config.mu, config.hidden, config.lr, config.dropout, config.epochs, config.patience) == (
        2.5,
        32,
        1e-3,
        0.75,
        1000,
        0,
    )
    with pytest.raises(InputError, match="The paper has settings only for amherst41"):
        preset_plan("texas", preset="paper")


def test_inductive_never_chooses_the_table(demo_graph, cache):
    assert preset_plan("cornell5", inductive=True).encoder == "ax"
    unmet = unmet_needs(Plan(inductive=True, encoder="linkx"), open_graph(demo_graph, cache).info)
    assert "not inductive" in unmet["encoder"]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"dropuot": 0.1}, "Unknown setting 'dropuot'. Did you mean 'dropout'?"),
        ({"dropout": 1}, "dropout is 1, but it should be less than 1."),
        ({"mu": "0"}, "mu is '0', but it should be greater than 0."),
        ({"lr": "nan"}, "lr is 'nan', but it should be a finite number."),
        ({"model": "dignn_rw"}, "Unknown model 'dignn_rw'. Did you mean 'dignn-rw'?"),
        ({"laplacian": "rw"}, "Choose from: neural, normalized, random_walk, unnormalized."),
        ({"batch_size": 8, "fanout": "10,0"}, "fanout is '0', but it should be at least 1, or -1 for all neighbors."),
        ({"fanout": "10,10"}, "Give --batch-size too"),
        ({"preset": "corra"}, "Unknown preset 'corra'. Did you mean 'cora'?"),
    ],
)
def test_bad_values_get_the_nearest_name_or_the_range(values, message):
    with pytest.raises(InputError, match=re.escape(message)):
        check_fanout(Request.of(values), preset_plan(None, **values))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding, tmp_path):
    (tmp_path / "job.yaml").write_bytes("# μ\r\nmu: 3\r\n".encode(encoding))
    assert preset_plan(None, tmp_path / "job.yaml").mu == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mu: 1\nmu: 2", "line 2: mu is set twice"),
        ("mu: 1\n  lr: 2", "line 2"),
        ("mu=2", "holds no settings"),
        ("\n", "holds no settings"),
        (None, "Cannot read"),
    ],
)
def test_a_bad_file_is_explained(text, message, tmp_path):
    if text:
        (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        preset_plan(None, tmp_path / "job.yaml")


def test_the_manual_lists_every_setting():
    listed = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(name for name in listed if name.islower()) == sorted(Plan.model_fields)


def test_the_papers_iteration_keeps_the_papers_mu_where_the_preset_has_lowered_it():
    assert preset_plan("cora").mu == 0.3
    assert preset_plan("cora", solver="picard").mu == 2.1
    assert preset_plan("cora", solver="picard", mu=3).mu == 3
