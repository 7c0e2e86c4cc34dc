PYTHON ?= python3
# TORCH=cpu installs torch's CPU build, without 2.7 GB of CUDA libraries.
TORCH ?=
BIN := .venv/bin

# Modules are compiled when first imported, which most never are. Without the stored bytecode,
# each of the many processes of the tests and the demonstration would compile them again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo quick test lint bench faults lock

install: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "pip>=25.1"
ifeq ($(TORCH),cpu)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/python -m uv pip install --quiet --torch-backend cpu --constraint requirements.lock torch
endif
	$(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock \
		--group dev --editable ".[all]"
	touch $@

demo: install
	$(BIN)/consortium demo --home .demo

# Sorted by their number of tests, the slowest files would all come last.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

quick: lint
	$(PYTEST) -m "not slow"

# Where Debian's PostgreSQL is installed, most database tests run on that alone.
test: install
	$(PYTEST) $(if $(wildcard /usr/lib/postgresql/*/bin/initdb),-m "on_sqlite")
	TEST_DATABASE=postgresql $(PYTEST) -m on_postgresql

lint: export CONSORTIUM_HOME = .venv/home
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/consortium makemigrations --check --dry-run

bench: install
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.speed --cases run --precision fastest --tuned
	$(BIN)/python -m benchmarks.speed --cases run gsm8k --precision fastest --models qwen3_5_text gpt_oss

faults: install
	for seed in 1 2 3; do $(BIN)/python -m benchmarks.faults --seed $$seed || exit; done

# torch is pinned without its build tag, and without the GPU libraries that differ by platform.
lock:
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/python -m pip install --quiet "pip>=25.1"
	build/lock/bin/python -m pip install --quiet --group dev --editable ".[all]"
	build/lock/bin/python -m pip list --format freeze --exclude-editable \
		| grep -viE '^(pip|nvidia-.*|cuda-.*|triton)==' | sed 's/+.*//' > requirements.lock
