PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint types servers bench

$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -e '.$(if $(filter-out base,$*),[$*])'
	touch $@

demo: $(VENV)/.base
	$(BIN)/python docs/examples/demo.py $(if $(URL),"$$URL")

test: $(VENV)/.test
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.lint $(VENV)/.test types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/typing $(BIN)/lint-imports

# mypy must see the four folders as the one package that they are installed as.
types:
	mkdir -p build/typing/cobnut
	for folder in core extension_points plugins conf; do ln -sfn ../../../$$folder build/typing/cobnut/$$folder; done
	$(BIN)/mypy

# Real servers for the tests, from conda-forge. `python tests/servers start solr` runs one by hand.
servers: $(VENV)/.test
	$(BIN)/python tests/servers install solr opensearch
	$(BIN)/python tests/cluster install

bench: $(VENV)/.bench
	$(BIN)/python tests/benchmarks/run.py $(PARTS)
