PYTHON ?= python3
BIN := .venv/bin
# CUDA 13 needs a driver from the 580 series on.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9]*\)\..*/\1/p')
CUDA := $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && echo cuda || echo cuda12))

.PHONY: demo test quick test-gpu lint bench java

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/python examples/make_points.py build/demo/points.csv
	$(BIN)/hadoop-gpu kmeans build/demo/points.csv -k 12 -o build/demo/clusters

test: .venv/installed-dev java
	$(BIN)/pytest

quick: .venv/installed-dev
	$(BIN)/pytest -m "not slow"

test-gpu: .venv/installed-dev java
	$(BIN)/pytest -m gpu

lint: .venv/installed-dev java
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/build_jar.py --check

bench: .venv/installed-dev java
	$(BIN)/python -m benchmarks

# Hadoop's own jars are fetched by the first test that needs them.
java:
	@tools/install-system-packages

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".$(if $(CUDA),[$(CUDA)])"
	touch $@

# Kernels are compiled for a GPU even where there is none.
.venv/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$(or $(CUDA),cuda),hdfs,bench,dev]"
	touch $@
