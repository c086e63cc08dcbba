PYTHON ?= python3
BIN := .venv/bin
# The tests fill the cores already, so more threads would only spin.
ONE_THREAD := OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
PYTEST := $(ONE_THREAD) $(BIN)/pytest -n 4 --dist loadgroup
# The markers of the tests that need more than a few minutes and this checkout. pyproject.toml explains each.
SLOW := cluster or root or browser or container or download or release or slow
# Without cached bytecode, each of the many processes that a sweep starts compiles the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all test-lowest lint bench gpu-check

demo: .venv/.core
	$(BIN)/sweep launch sweeps/quant_scaling.yaml

test: .venv/.dev
	$(PYTEST) -m "not ($(SLOW))"

test-slow: .venv/.dev
	$(PYTEST) -m "$(SLOW)"

test-all: .venv/.dev
	$(PYTEST)

# Each direct dependency at its lower bound. TESTS narrows the run, and PYTHON chooses another Python.
test-lowest: .venv/.dev
	$(BIN)/uv venv --quiet --clear --seed --python $(PYTHON) .venv-lowest
	$(BIN)/uv pip install --native-tls --quiet --python .venv-lowest --resolution lowest-direct --editable '.[jax,hf,eval,wandb,notify]'
	$(BIN)/uv pip install --native-tls --quiet --python .venv-lowest pytest pytest-xdist hypothesis jsonschema openpyxl nbclient
	$(ONE_THREAD) .venv-lowest/bin/pytest -n 4 --dist loadgroup -m "not ($(SLOW))" $(TESTS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/python tests/check_names.py
	$(BIN)/mypy

bench: .venv/.dev
	for benchmark in benchmarks/*.py; do $(BIN)/python $$benchmark || exit; done

gpu-check: .venv/.dev
	$(BIN)/python benchmarks/gpu.py --required

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sweep needs Python 3.11: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

# uv takes a tenth of pip's time, but ignores pip's settings, which may name a mirror or another build of torch.
DEVELOPMENT := --quiet --constraint constraints.txt --editable '.[dev]'
.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --no-deps --no-compile torch uv
	$(BIN)/uv pip install --native-tls --python .venv $(DEVELOPMENT) || $(BIN)/pip install $(DEVELOPMENT)
	-$(BIN)/pytest --collect-only --quiet >/dev/null  # or each test process would compile the same modules at once
	touch $@ .venv/.core
