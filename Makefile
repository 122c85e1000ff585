PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
TORCH ?= torch==2.13.0

.PHONY: demo test test-pretrained lint

demo: $(VENV)/.installed
	$(BIN)/meltwatch demo $(ARGS)

# Many tests wait on a camera or a broker in real time, so three run at once.
test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal $(ARGS)

# In an environment of its own: torchvision brings its own, far larger, torch.
# One process: each network takes every core, so two processes need twice as long.
test-pretrained: $(VENV)/pretrained/.installed
	$(VENV)/pretrained/bin/pytest tests/training/learners/test_transfer.py \
		tests/training/studies/test_pretrained_studies.py

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# pip, since a venv that failed for want of Debian's python3-venv leaves its python behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "meltwatch needs Python 3.11 or newer; name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable ".[dev]" $(TORCH)
	touch $@

# Not compiled: two test files import little of what this installs.
$(VENV)/pretrained/.installed: pyproject.toml | $(BIN)/pip
	$(PYTHON) -m venv $(VENV)/pretrained
	$(VENV)/pretrained/bin/python -m pip install --quiet --no-compile --editable ".[dev,pretrained]"
	touch $@
