PYTHON ?= python3
BIN := .venv/bin
PEERS ?= benchmarks/.venv
EXTRAS := images,mcp,otel,pdf,postgres,test
# setuptools warns at each editable install of a mapped package.
PIP := PYTHONWARNINGS="ignore:Editable installation" $(BIN)/pip install -q -c constraints.txt
# Python compiles each library when it is first imported. This variable would stop Python from saving that bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: fuzz setup demo test lint docs browser collect pytest lowest chaos chaos-storm chaos-mutations bench bench-tune bench-scale bench-soak bench-tenfold bench-guard bench-chat bench-recall bench-reading

setup: .venv/ready

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Surefoot needs Python 3.11 or newer. Try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/ready: pyproject.toml constraints.txt | $(BIN)/pip surefoot/activities surefoot/workflows
	$(PIP) -e '.[$(EXTRAS)]'
	@touch $@

# The tests need many more packages, which uv installs in a fifth of pip's time.
.venv/dev-ready: pyproject.toml constraints.txt | $(BIN)/pip surefoot/activities surefoot/workflows
	$(PIP) uv
	$(BIN)/uv pip install -q --python .venv -c constraints.txt -e '.[$(EXTRAS),embeddings]' --group dev --group docs
	@touch .venv/ready $@

surefoot/activities surefoot/workflows:
	ln -s ../$(@F) $@

demo: setup
	$(BIN)/surefoot demo

# Writing mypy's cache would take a quarter of mypy's time. For repeated checks, run .venv/bin/mypy, which uses the cache.
lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --cache-dir=/dev/null
	$(BIN)/lint-imports --no-logo

# The manual as a site, in build/site. A broken link or anchor fails the build.
docs: .venv/dev-ready
	$(BIN)/python -m tests.docs.site
	$(BIN)/zensical build --clean
	@echo "To read and search it: $(BIN)/python -m http.server --bind 127.0.0.1 --directory build/site"

browser: .venv/dev-ready
	$(BIN)/python -m tests.browser

# Compiles the tests and their libraries once. Each test process would otherwise compile them all. The run itself reports any error.
collect: .venv/dev-ready
	@$(BIN)/pytest -qq --collect-only >/dev/null || true

pytest: browser collect
	$(BIN)/pytest -q -n 6 --dist worksteal

# The linters run beside the tests, so that no core is idle.
test: .venv/dev-ready
	@$(MAKE) --no-print-directory -j4 lint docs pytest

# Proves the floors in pyproject.toml: the lowest version of each dependency, with tests that use all of them.
LOWEST_TESTS ?= tests/web/test_api_runs.py tests/web/test_api_command.py tests/storage/test_keys.py \
	tests/server/test_conda_download.py tests/toolkits/test_tables.py tests/toolkits/test_http.py \
	tests/agents/test_calendar_file.py tests/toolkits/test_sql.py tests/test_extras.py tests/cli/test_run.py \
	tests/web/test_api_chat.py tests/files/test_rules.py tests/models/test_streaming.py tests/memory/test_embeddings.py \
	tests/integrations/test_foreign_tools.py tests/mcp_tools/test_sessions.py tests/telemetry/test_in_process.py
lowest: .venv/dev-ready
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/lowest
	$(BIN)/uv pip install -q --compile-bytecode --python build/lowest --resolution lowest-direct -r pyproject.toml --all-extras
	$(BIN)/uv pip install -q --python build/lowest -e . aiosmtpd anthropic hypothesis ollama py-rattler pytest-timeout pytest-xdist trustme
	build/lowest/bin/pytest -q -n 2 -W ignore -o addopts=--import-mode=importlib $(LOWEST_TESTS)

# For example: make chaos CHAOS="--seed 2"
chaos: setup
	$(BIN)/python -m tests.chaos each $(CHAOS)

# For example: make chaos-storm CHAOS="--seeds 5 6 --faults 1000"
chaos-storm: setup
	$(BIN)/python -m tests.chaos storm $(CHAOS)

# For example: make chaos-mutations CHAOS="quorum pause"
chaos-mutations: setup
	$(BIN)/python -m tests.chaos mutate $(CHAOS)

# For example: make fuzz FUZZ="--seconds 600 --only table,sql"
fuzz: .venv/dev-ready
	$(BIN)/python -m tests.fuzz $(FUZZ)

# For example: make bench-recall RECALL="--memories 5000"
bench-recall: .venv/dev-ready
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
	$(BIN)/python -m benchmarks.side_by_side --only step,load --contestants surefoot,floor,floor-exact --out build/tune $(BENCH)

bench-reading bench-scale bench-soak bench-tenfold bench-guard bench-chat: setup
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(BENCH)
