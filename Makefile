# ARGS passes flags: make run ARGS='--web.listen-address :9401', make test ARGS='-m lab'.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: run test lint components
.NOTPARALLEL:

run: .venv/has-runtime
	exec $(BIN)/gdrwatch serve $(ARGS)

test: .venv/has-dev components
	$(BIN)/pytest $(ARGS)

lint: .venv/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

components: | $(BIN)/pip
	scripts/components.sh $(BIN)/python

$(BIN)/pip:
	scripts/create-venv.sh $(PYTHON) .venv

.venv/has-runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable .
	@touch $@

.venv/has-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/has-runtime
