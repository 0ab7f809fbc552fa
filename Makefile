BIN := .venv/bin
CONDA := $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool) 2>/dev/null)))
READY := .venv/.ready
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4

.PHONY: env demo docs lint test test-full bench

env: $(READY)

# With a conda tool the environment has Verilator, Clang and OpenCL. Without, `accel doctor` says how to get them.
$(BIN)/python:
ifeq ($(CONDA),)
	python3 -m venv .venv
else
	$(CONDA) env create --quiet --yes --prefix $(CURDIR)/.venv --file environment.yml
endif

$(READY): pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[test]'
	touch $@ .venv/.with-sim

# The demo needs few of the packages that tests do, and the benchmarks need PyTorch too.
.venv/.with-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	touch $@

demo: .venv/.with-sim
	$(BIN)/accel demo $(if $(VIDEO),"$(VIDEO)") --output build/demo

docs: $(READY)
	$(BIN)/python docs/api_page.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

test-full: lint
	$(PYTEST) -m 'full or not full'

# This downloads the weights. Without them, the benchmark that needs them is listed as incomplete.
build/resnet18/photographs.npy: | .venv/.with-bench
	-$(BIN)/python examples/resnet18.py $(@D)

bench: .venv/.with-bench build/resnet18/photographs.npy
	$(BIN)/python -m benchmarks $(NAMES)
