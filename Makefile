PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 10

.PHONY: run test test-all test-sparse lint format lock

run: $(INSTALLED)  ## Train on two Ray workers, on a generated graph.
	$(BIN)/dist-dignn train demo --workers 2 --epochs 100 --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint  ## Lint, type-check and test. The tests on real graphs need DIST_DIGNN_DATA.
	$(PYTEST) -m "not slow"

test-all: lint  ## The same, with the tests that are marked slow.
	$(PYTEST)

test-sparse: .sparse/installed  ## Test with the real torch-sparse, in an environment of its own. It needs micromamba.
	.sparse/bin/python -c "import torch_sparse"
	.sparse/bin/python -m pytest tests/kernels/test_sparse_adjacency.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lock:  ## Pin what is installed in .venv. A local tag such as +cpu is dropped, so that any build of PyTorch fits.
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' >constraints.txt

# torch-sparse takes 20 minutes to compile. conda-forge has it built, for an older PyTorch.
.sparse/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.sparse --channel conda-forge python=3.12 pip pytorch_sparse 'pytorch=*=cpu*'
	.sparse/bin/pip install --quiet filelock hypothesis matplotlib numba psutil pyarrow pydantic pytest pytest-timeout \
		pyyaml safetensors torch-geometric xxhash
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
