# Each target does its own set-up. It needs only Python 3.15 or later, git and make.
PYTHON ?= python3
BIN := .venv/bin
# Tests and the demo start Python again and again, and would compile the same modules each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-fresh tools quick test test-all lint chaos mutations pictures bench

demo: .venv/installed
	$(BIN)/turnkeeper demo

# The demo, installed afresh with only the dependencies that a user gets.
demo-fresh:
	@set -e; scratch=$$(mktemp -d); export TURNKEEPER_HOME=$$scratch/home; \
	trap '$$scratch/bin/turnkeeper down || :; rm -rf $$scratch' EXIT; \
	$(PYTHON) -m venv $$scratch; \
	$$scratch/bin/pip install -q --no-compile -c constraints.txt .; \
	$$scratch/bin/turnkeeper demo

tools: .venv/installed-dev
	$(BIN)/python tests/tools.py

quick: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m quick $(ARGS)

# More processes than cores, because many tests spend their time waiting for a timeout.
test: tools
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not extended" $(ARGS)

test-all: tools
	$(BIN)/pytest -q -n 3 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/installed-dev
	$(BIN)/python tests/chaos.py $(ARGS)

mutations: .venv/installed-dev
	$(BIN)/python tests/mutations.py $(ARGS)

pictures: .venv/installed-dev
	$(BIN)/python tests/pictures.py
	STUCK_PICTURE=$(CURDIR)/docs/pictures/stuck.png $(BIN)/pytest -q tests/test_operators.py -k rejected_push

bench: .venv/installed-dev
	PYTHONPATH=tests $(BIN)/python benchmarks/run.py $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
