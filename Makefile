# Each target installs what it needs into .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
PARALLEL ?= -n 4 --dist loadgroup --no-loadscope-reorder

.PHONY: demo demo-distributed soak test test-oldest test-install lint bench install clean

demo: $(VENV)/.demo  ## KEEP=1 leaves Airflow up, and prints its address and login
	$(BIN)/python -m demo $(if $(KEEP),--keep)

demo-distributed: install
	$(BIN)/python -m demo.distributed

soak: install  ## 20 minutes. ARGS="--minutes 5 --seed 7"
	$(BIN)/python -m soak $(ARGS)

test: install
	$(BIN)/python -m pytest $(PARALLEL) $(ARGS)

test-oldest: PYTHON = python3.12
test-oldest: ARGS = -m "not cluster" tests/formats tests/storage tests/store tests/catalog tests/ingest tests/lasting tests/xcom/test_backend.py
test-oldest: $(OLDEST)/.dev  ## On the oldest versions that pyproject.toml allows. ARGS= runs all the tests
	$(OLDEST)/bin/python -m pytest $(PARALLEL) $(ARGS)

test-install: install  ## From a wheel and from a git URL, into fresh environments
	$(BIN)/python -m pytest tests/installing.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install  ## ONLY="handoff s3" picks some
	$(BIN)/python -m benchmarks $(ONLY)

install: $(VENV)/.dev

# Compiled at install, because every task would otherwise compile the libraries that it imports.
$(VENV)/.demo $(VENV)/.dev: $(VENV)/.%: pyproject.toml constraints.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c constraints.txt -e ".[$*]"
	touch $@

# Only what barca itself requires is held at its floor. The test tools are the newest that fit.
$(OLDEST)/.dev: pyproject.toml | $(OLDEST)/bin/uv
	$(@D)/bin/uv pip compile --quiet --python $(@D)/bin/python --resolution lowest-direct --no-deps --extra s3 $< >$(@D)/floors.txt
	$(@D)/bin/uv pip install --quiet --python $(@D)/bin/python -c $(@D)/floors.txt -e ".[dev]"
	touch $@

$(BIN)/uv $(OLDEST)/bin/uv: %/bin/uv:
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet uv

clean:
	rm -rf $(VENV) .demo .bench
