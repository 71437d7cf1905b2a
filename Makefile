PYTHON ?= python3
BIN := .venv/bin
# setuptools warns at each editable install of a mapped package.
INSTALL := PYTHONWARNINGS="ignore:Editable installation" $(BIN)/pip install -q -c constraints.txt

.PHONY: setup demo test lint chaos bench-recall bench-long

setup: .venv/ready surefoot/activities surefoot/workflows

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Surefoot needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) -e '.[test]'
	@touch $@

.venv/dev-ready: .venv/ready
	$(INSTALL) -e '.[embeddings,encryption,otel,postgres]' --group dev
	@touch $@

surefoot/activities surefoot/workflows:
	ln -s ../$(@F) $@

demo: setup
	$(BIN)/surefoot demo

lint: setup .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/python -m tests.browser
	$(BIN)/pytest -q -n 3

# For example: make chaos CHAOS="--seed 2 --runs 100"
chaos: setup
	$(BIN)/python -m tests.chaos $(CHAOS)

# For example: make bench-recall RECALL="--memories 5000"
bench-recall: setup .venv/dev-ready
	$(BIN)/python -m benchmarks.recall $(RECALL)

bench-long: setup
	$(BIN)/python -m benchmarks.long_runs
