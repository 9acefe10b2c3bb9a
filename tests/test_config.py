import re

import pytest

from benchmarks.published import PUBLISHED
from dist_dignn.config import Plan, preset_files, resolve_config
from dist_dignn.errors import InputError
from dist_dignn.graph.named import DATA_SETS
from tests.support.processes import REPOSITORY

PAPER_GRAPHS = {"chameleon", "squirrel", "penn94", "cornell5", "amherst41", "cora", "citeseer", "pubmed"}


@pytest.mark.parametrize("model", ["dignn", "dignn-rw"])
def test_every_graph_of_the_paper_has_a_preset(model):
    assert set(preset_files(model)) == {graph for graph, published_for in PUBLISHED if published_for == model}
    assert all(resolve_config(name, None, {"model": model}).preset == name for name in PAPER_GRAPHS)
    chosen, measured = (resolve_config(name, None, {"model": model}) for name in ("penn94", "cornell5"))
    assert chosen.model_dump(exclude={"preset", "picard_iterations"}).items() <= measured.model_dump().items()
    penn94 = resolve_config("penn94", None, {"model": model, "preset": "paper"})
    assert (penn94.encoder, penn94.hidden, penn94.mu) == ("linkx", 32, 1.25 if model == "dignn" else 2.1)


@pytest.mark.parametrize("model", ["dignn", "dignn-rw", "dignn-deep", "gind", "gcn", "linkx"])
def test_every_preset_is_valid_and_belongs_to_a_data_set(model):
    assert preset_files(model)
    for name in preset_files(model):
        assert name in DATA_SETS and resolve_config(name, None, {"model": model}).preset == name


def test_a_preset_of_our_own_is_not_passed_off_as_a_papers():
    assert resolve_config("cora", None, {"model": "gind", "preset": "paper"}).alpha == 0.145
    with pytest.raises(InputError, match="has settings only for chameleon, citeseer"):
        resolve_config("amherst41", None, {"model": "gind", "preset": "paper"})
    with pytest.raises(InputError, match="give no settings for dignn-deep"):
        resolve_config("nci1", None, {"model": "dignn-deep", "preset": "paper"})


def test_arguments_beat_the_file_which_beats_the_preset(tmp_path):
    (tmp_path / "job.yaml").write_text("lr: 1e-4\nhidden: 16\n")
    config = resolve_config("cornell5", tmp_path / "job.yaml", {"hidden": "8"})
    assert (config.hidden, config.lr, config.dropout, config.tol) == (8, 1e-4, 0.5, 1e-4)
    assert resolve_config("cornell5", None, {"preset": "none"}).encoder == "auto"
    assert resolve_config(None, None, {"preset": "cora"}).normalize_features


def test_the_papers_own_settings_stay_available():
    config = resolve_config("cornell5", None, {"preset": "paper"})
    assert (config.mu, config.hidden, config.lr, config.dropout, config.epochs, config.patience) == (
        2.5,
        32,
        1e-3,
        0.75,
        1000,
        0,
    )
    with pytest.raises(InputError, match="The paper has settings only for amherst41"):
        resolve_config("texas", None, {"preset": "paper"})


def test_inductive_never_chooses_the_table():
    assert resolve_config("cornell5", None, {"inductive": True}).encoder == "ax"
    with pytest.raises(InputError, match="not inductive"):
        resolve_config(None, None, {"inductive": True, "encoder": "linkx"})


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
        resolve_config(None, None, values)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding, tmp_path):
    (tmp_path / "job.yaml").write_bytes("# μ\r\nmu: 3\r\n".encode(encoding))
    assert resolve_config(None, tmp_path / "job.yaml", {}).mu == 3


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
        resolve_config(None, tmp_path / "job.yaml", {})


def test_the_manual_lists_every_setting():
    listed = re.findall(r"^\| `(\w+)` \|", (REPOSITORY / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(name for name in listed if name.islower()) == sorted(Plan.model_fields)


def test_the_papers_iteration_keeps_the_papers_mu_where_the_preset_has_lowered_it():
    assert resolve_config("cora", None, {}).mu == 0.3
    assert resolve_config("cora", None, {"solver": "picard"}).mu == 2.1
    assert resolve_config("cora", None, {"solver": "picard", "mu": 3}).mu == 3
