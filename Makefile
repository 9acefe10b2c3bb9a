PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 10

.PHONY: run test test-all lint format lock

run: $(INSTALLED)  ## Train on two Ray workers, on a generated graph.
	$(BIN)/dist-dignn train demo --workers 2 --epochs 100 --out runs/demo-$$(date +%Y%m%d-%H%M%S)

test: lint  ## Lint, type-check and test. The tests on real graphs need DIST_DIGNN_DATA.
	$(PYTEST) -m "not slow"

test-all: lint  ## The same, with the tests that are marked slow.
	$(PYTEST)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

lock:  ## Pin what is installed in .venv. A local tag such as +cpu is dropped, so that any build of PyTorch fits.
	$(BIN)/pip freeze --exclude-editable | sed 's/+.*//' >constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
