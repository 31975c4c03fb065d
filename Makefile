PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OUT ?= results
NEWEST := $(VENV)-newest
# What a new Python or JAX is likeliest to break. Through wildcard, a file may come and go.
NEWEST_TESTS := $(wildcard tests/core/test_fields.py tests/core/test_pytree.py tests/engine/test_simulate.py \
	tests/engine/test_changed_code.py tests/gradients/test_kinks.py \
	$(addprefix tests/backends/test_,cache.py choice.py fast_path.py users_code.py) \
	$(addprefix tests/backends/cuda/test_,control.py draws.py elementwise.py launcher.py)) \
	tests/gradients/test_exact.py::test_a_softmax_policys_fields \
	tests/gradients/test_smoothed.py::test_it_matches_numpy_and_any_horizon_reuses_the_program
FIRST_SLOW := tests/backends tests/cli tests/policies

.PHONY: figure test test-slow test-newest lint docs benchmark catalogue clean

figure: $(VENV)/.installed
	$(BIN)/jaxcb reproduce --out $(OUT)

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

# In two parts, since Linux allows a process only so many memory maps, and compiled programs take them.
test-slow: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --dist worksteal -m slow $(FIRST_SLOW)
	$(BIN)/pytest -q -n auto --dist worksteal -m slow $(addprefix --ignore=,$(FIRST_SLOW))

test-newest:
	$(MAKE) $(NEWEST)/.installed-dev VENV=$(NEWEST) PYTHON="$$($(PYTHON) .ci/newest_python.py)"
	$(NEWEST)/bin/pip install --quiet --upgrade jax jaxlib
	$(NEWEST)/bin/python -c 'import sys, jax; print("Python", sys.version, "JAX", jax.__version__)'
	$(NEWEST)/bin/pytest -q -n auto --dist worksteal -m "not slow" $(NEWEST_TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-docs
	PATH="$(abspath $(BIN)):$$PATH" NO_MKDOCS_2_WARNING=1 mkdocs build --strict

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python experiments/benchmark.py

clean:
	rm -rf $(VENV) $(NEWEST)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("jaxcb needs Python 3.11 or later: run make PYTHON=/path/to/python")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

catalogue: $(VENV)/.installed
	$(BIN)/python -c 'from jaxcb.cli._list import catalogue; print(catalogue(), end="")' > jaxcb/cli/catalogue.txt
