PYTHON ?= python3
BIN := .venv/bin
# A folder's time changes when a file is added to it, which the editable install has to follow.
PACKAGES := app app/cli engines engines/models pricing producer shared training workers

.PHONY: demo fleet test lint bench faults programs

demo: .venv/with-base
	@$(BIN)/hangtag run examples/feed.csv --format table

fleet: .venv/with-base programs
	@$(BIN)/python -m examples.fleet

test: .venv/with-test programs
	$(BIN)/pytest

lint: .venv/with-test,lint,train,ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-test,train
	@.ci/programs --all
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.backends
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.pricing
	$(BIN)/python -m benchmarks.results
	$(BIN)/python -m benchmarks.half
	$(BIN)/python -m benchmarks.autoscale

faults: .venv/with-test programs
	$(BIN)/python -m tests.faults

programs: | $(BIN)/pip
	@.ci/programs

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt $(PACKAGES) | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --config-settings editable_mode=strict \
		--editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
