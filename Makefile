# The version in .python-version, or the path of an interpreter.
PYTHON ?= $(shell cat .python-version)
# What `make bench` runs on: a folder of photos, or a feed of them with titles.
PHOTOS ?= examples/feed.csv
BIN := .venv/bin
UV := .ci/uv
VENV := .venv/made
# A folder's time changes when a file is added to it, which the editable install has to follow.
SOURCE := $(filter-out tests/ benchmarks/ tools/,$(dir $(wildcard */__init__.py)))
FOLDERS := $(shell find $(SOURCE) -type d -not -name __pycache__)

.PHONY: demo serve fleet test lint bench paper faults programs

demo: .venv/with-base
	@$(BIN)/hangtag run examples/feed.csv --format table
	@echo
	@rm -rf .venv/demo
	@$(BIN)/hangtag run examples/market.csv --no-photos --out .venv/demo > /dev/null
	@$(BIN)/hangtag compare .venv/demo --shop Northside --format table

serve: .venv/with-base .venv/market/_made
	@$(BIN)/hangtag serve .venv/market

# Made once, so that corrections stay. Delete .venv/market to start afresh.
.venv/market/_made: | .venv/with-base
	@rm -rf .venv/market
	@$(BIN)/python -m examples.market .venv/market
	@touch $@

fleet: .venv/with-base programs
	@$(BIN)/python -m examples.fleet

test: .venv/with-test programs
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/with-test,lint,train,ci
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-test,train,bench .venv/img2dataset
	@.ci/programs --all
	$(BIN)/python -m benchmarks.pipeline --photos $(PHOTOS)
	$(BIN)/python -m benchmarks.stages --photos $(PHOTOS)
	$(BIN)/python -m benchmarks.fetching --photos $(PHOTOS) \
		--img2dataset .venv/img2dataset/bin/img2dataset
	$(BIN)/python -m benchmarks.backends
	$(BIN)/python -m benchmarks.fleet --photos $(PHOTOS)
	$(BIN)/python -m benchmarks.pricing
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.compare
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.api --photos $(PHOTOS)
	$(BIN)/python -m benchmarks.half --photos $(PHOTOS)
	$(BIN)/python -m benchmarks.autoscale

# It needs older versions of Python and of our dependencies, so it has an environment of its own.
.venv/img2dataset: | $(VENV)
	$(UV) venv --quiet --no-project --python 3.12 $@
	$(UV) pip install --quiet --python $@ img2dataset==1.47.0

# detectron2 comes built only from conda-forge, for Python 3.13 at the latest, and imports
# pkg_resources, which later setuptools lack.
paper: | $(VENV)
	test -d .venv/paper || micromamba create --yes --quiet --prefix $(CURDIR)/.venv/paper \
		--channel conda-forge python=3.13 'detectron2=0.6=cpu*' 'setuptools<81' pip
	$(BIN)/python -m tools.backport .venv/paper/source
	.venv/paper/bin/pip install --quiet '.venv/paper/source[train]' backports.zstd pytest hypothesis
	.venv/paper/bin/pytest tests/training/test_mask_rcnn.py

faults: .venv/with-test programs
	$(BIN)/python -m tests.workers.faults

programs: | $(VENV)
	@.ci/programs

# uv takes a Python of that version from this machine, or else downloads one.
$(VENV): .python-version
	@$(UV) --version > /dev/null
	@$(UV) venv --quiet --clear --python $(PYTHON) .venv || { \
		echo "Install Python $(PYTHON), or name one with: make PYTHON=/path/to/python" >&2; exit 1; }
	@touch $@

# Strict, because mypy and import-linter cannot follow the import hook of a usual editable install.
# Compiled, as pip would: where PYTHONDONTWRITEBYTECODE is set, each start would take a second more.
.venv/with-%: pyproject.toml constraints.txt $(FOLDERS) $(VENV)
	@echo "Installing into .venv" >&2
	@$(UV) pip install --quiet --python .venv --compile-bytecode --constraints constraints.txt \
		--reinstall-package hangtag --config-settings-package hangtag:editable_mode=strict \
		--editable '.$(if $(filter base,$*),,[$*])'
	@$(BIN)/python -m compileall -q build/__editable__.*
	@touch $@
