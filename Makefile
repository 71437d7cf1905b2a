PYTHON ?= python3
BIN := .venv/bin
PEERS ?= benchmarks/.venv
# setuptools warns at each editable install of a mapped package.
INSTALL := PYTHONWARNINGS="ignore:Editable installation" $(BIN)/pip install -q -c constraints.txt

.PHONY: setup demo test lint browser chaos bench bench-tune bench-scale bench-soak bench-tenfold bench-recall

setup: .venv/ready surefoot/activities surefoot/workflows
	@$(BIN)/python -m compileall -q surefoot activities workflows

.venv/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Surefoot needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(INSTALL) --upgrade pip
	$(INSTALL) -e '.[mcp,otel,pdf,postgres,test]'
	@touch $@

.venv/dev-ready: .venv/ready
	$(INSTALL) -e '.[embeddings]' --group dev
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

browser: setup .venv/dev-ready
	$(BIN)/python -m tests.browser

test: setup .venv/dev-ready
	@$(MAKE) --no-print-directory -j2 -o setup lint browser
	$(BIN)/pytest -q -n 4 --dist worksteal

# For example: make chaos CHAOS="--seed 2 --runs 100"
chaos: setup
	$(BIN)/python -m tests.chaos $(CHAOS)

# For example: make bench-recall RECALL="--memories 5000"
bench-recall: setup .venv/dev-ready
	$(BIN)/python -m benchmarks.recall $(RECALL)

$(PEERS)/ready: benchmarks/peers.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	@touch $@

# For example: make bench BENCH="--only step,load --contestants surefoot,langgraph"
bench: setup $(PEERS)/ready
	$(BIN)/python -m benchmarks.side_by_side --peers $(PEERS) $(BENCH)

# For example: make bench-tune BENCH="--profile py-spy"
bench-tune: setup
	$(BIN)/python -m benchmarks.side_by_side --only step,load --contestants surefoot,floor --load-rounds 2 --out build/tune $(BENCH)

bench-scale bench-soak bench-tenfold: setup
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(BENCH)
