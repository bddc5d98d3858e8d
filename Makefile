PYTHON ?= python3
BIN := .venv/bin
# A folder's time changes when a file is added to it, which the editable install has to follow.
PACKAGES := app app/cli engines engines/models pricing producer shared training workers

.PHONY: demo fleet test lint bench paper faults programs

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

bench: .venv/with-test,train,bench .venv/img2dataset
	@.ci/programs --all
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.stages
	$(BIN)/python -m benchmarks.fetching --img2dataset .venv/img2dataset/bin/img2dataset
	$(BIN)/python -m benchmarks.backends
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.pricing
	$(BIN)/python -m benchmarks.results
	$(BIN)/python -m benchmarks.half
	$(BIN)/python -m benchmarks.autoscale

# It needs older versions of our dependencies, so it has an environment of its own.
.venv/img2dataset: | $(BIN)/pip
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet img2dataset==1.47.0

# detectron2 comes built only from conda-forge, with a PyTorch of its own.
paper: | $(BIN)/pip
	test -d .venv/paper || micromamba create --yes --quiet --prefix $(CURDIR)/.venv/paper \
		--channel conda-forge python=3.12 'detectron2=0.6=cpu*' pip
	.venv/paper/bin/pip install --quiet '.[train]' pytest hypothesis
	.venv/paper/bin/pytest tests/test_mask_rcnn.py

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
