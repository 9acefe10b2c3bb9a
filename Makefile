PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST_OPTIONS := --numprocesses 2 --no-loadscope-reorder --durations 10 -m "not gpu"
QUICK_TESTS := --dist loadfile --ignore tests/system
SYSTEM_TESTS := --dist loadgroup tests/system
RESOLVE := $(BIN)/uv pip compile --quiet pyproject.toml --extra dev --no-header --no-annotate
LOCK := $(RESOLVE) --universal --python-version 3.11 --output-file
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin

.PHONY: run test test-system test-gpu test-sparse coverage bytecode lint format lock check-lock

run: $(INSTALLED)  ## Train on two Ray workers, on a generated graph.
	$(BIN)/dist-dignn train demo --workers 2 --epochs 100 --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint bytecode  ## Lint, type-check, and run the quick tests. Those on real graphs need DIST_DIGNN_DATA.
	$(BIN)/pytest $(PYTEST_OPTIONS) $(QUICK_TESTS)

test-system: bytecode  ## Kills, clusters, object stores, the browser and installs.
	$(BIN)/pytest $(PYTEST_OPTIONS) $(SYSTEM_TESTS)

test-gpu: $(INSTALLED)  ## All that needs a GPU: the kernels, the models and their times, then runs through the API and Ray.
	$(BIN)/python -m benchmarks.gpu runs/gpu
	$(BIN)/pytest -m gpu --ignore tests/gpu

coverage: bytecode  ## The lines of the package that both tiers reach, in all the processes that they start.
	$(BIN)/coverage erase
	$(BIN)/coverage run -m pytest $(PYTEST_OPTIONS) $(QUICK_TESTS)
	$(BIN)/coverage run -m pytest $(PYTEST_OPTIONS) $(SYSTEM_TESTS)
	$(BIN)/coverage combine --quiet
	$(BIN)/coverage report

# The tests start many processes, which would each compile the package if they may not write bytecode.
bytecode: $(INSTALLED)
	$(BIN)/python -m compileall -q dist_dignn tests/support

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

lock: $(BIN)/uv  ## Bring constraints.txt in step with pyproject.toml, for all platforms. Pins that still fit are kept.
	$(LOCK) constraints.txt

check-lock: $(BIN)/uv  ## The pins have wheels for each platform, on the oldest and the newest Python, and are up to date.
	@pythons=$$($(BIN)/python -c 'from dist_dignn.platforms import PYTHONS; print(PYTHONS[0], PYTHONS[-1])') && \
	for python in $$pythons; do for platform in $(PLATFORMS); do \
		echo "Resolving for Python $$python on $$platform"; \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(RESOLVE) --constraints constraints.txt --only-binary :all: \
			--python-version $$python --python-platform $$platform >/dev/null || exit; \
	done; done
	cp constraints.txt .venv/relocked.txt
	$(LOCK) .venv/relocked.txt
	@diff constraints.txt .venv/relocked.txt || { echo 'constraints.txt is out of date. Run `make lock`.' >&2; exit 1; }

# torch-sparse takes 20 minutes to compile. conda-forge has it built, for an older PyTorch.
.sparse/installed:
	micromamba create --quiet --yes --prefix $(CURDIR)/.sparse --channel conda-forge python=3.12 pip pytorch_sparse 'pytorch=*=cpu*'
	.sparse/bin/pip install --quiet filelock hypothesis matplotlib numba psutil pyarrow pydantic pytest pytest-timeout \
		pyyaml safetensors torch-geometric xxhash
	touch $@

$(BIN)/pip:
	@$(PYTHON) dist_dignn/platforms.py
	$(PYTHON) -m venv .venv

# Apart from the rest, so that a lock that cannot be installed can still be mended.
$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt uv

# An older pip shows no progress while it unpacks.
$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install 'pip>=25.1'
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@
