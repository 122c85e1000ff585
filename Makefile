PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Empty skips torch, and with it the tests of the networks.
TORCH ?= torch==2.13.0

.PHONY: demo test lint

demo: $(VENV)/.installed
	$(BIN)/meltwatch demo $(ARGS)

# Many tests wait on a camera or a broker in real time, so three run at once.
test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(TORCH)
	touch $@
