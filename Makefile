# Each target does its own set-up. It needs only Python 3.11 or later, git and make.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint chaos mutations pictures bench

demo: .venv/installed
	$(BIN)/turnkeeper demo

test: .venv/installed-dev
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
