PYTHON ?= python3
BIN := .venv/bin
# CUDA 13 needs a driver from the 580 series on.
DRIVER := $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | sed -n '1s/^\([0-9]*\)\..*/\1/p')
CUDA := $(if $(DRIVER),$(shell [ $(DRIVER) -ge 580 ] && echo cuda || echo cuda12))
# The newest Python that setup.cfg allows.
NEWEST := 3.14
# What differs between Pythons: bytecode, the builtins' arithmetic, zstd, argparse and signatures.
BY_VERSION := checked cli compiling file_contents general_jobs generated_jobs kmeans mappers public_surface python_meaning \
	shipped_jobs stale_kernels text_meaning two_tiers
SIDE_BY_SIDE := --jobs=2 --output-sync=target --keep-going --no-print-directory
# Tests start hundreds of Pythons, and each would compile the toolkit anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo ci test test-cluster test-hadoop test-others quick quick-newest test-gpu test-site lint bench java hadoop

demo: .venv/installed
	rm -rf build/demo
	$(BIN)/python examples/make_points.py build/demo/points.csv
	$(BIN)/hadoop-gpu kmeans build/demo/points.csv -k 12 -o build/demo/clusters
	@echo "Open build/demo/clusters/report.html. For the hadoop-gpu command, run: . $(BIN)/activate"

# The longest come first. `test-hadoop` comes last and takes both cores, so that neither is idle at the end.
ci:
	@$(MAKE) $(SIDE_BY_SIDE) test-others test-cluster quick-newest lint test-hadoop

test:
	@$(MAKE) $(SIDE_BY_SIDE) test-others test-cluster test-hadoop

test-cluster: .venv/installed-dev hadoop
	$(BIN)/pytest -m cluster

test-hadoop: .venv/installed-dev hadoop
	$(BIN)/pytest -m "hadoop and not cluster" -n 2 --dist loadfile

test-others: .venv/installed-dev hadoop
	$(BIN)/pytest -m "not hadoop and not cluster"

quick: .venv/installed-dev
	$(BIN)/pytest -m "not slow"

# It makes its environment only when its turn comes, so that the longer suites start at once.
quick-newest: .venv/installed-dev hadoop
	@$(MAKE) build/venv$(NEWEST)/installed
	build/venv$(NEWEST)/bin/pytest -m "not slow" -k "not simulator" $(BY_VERSION:%=tests/test_%.py)

test-gpu: .venv/installed-dev java
	$(BIN)/pytest -m gpu

test-site: .venv/installed-dev hadoop
	@tools/install-system-packages site
	$(BIN)/pip install --quiet --editable ".[spark]"
	$(BIN)/pytest -m site

lint: .venv/installed-dev hadoop
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/build_jar.py --check

bench: .venv/installed-dev java
	$(BIN)/pip install --quiet --editable ".[charts]"
	$(BIN)/python -m benchmarks

java:
	@tools/install-system-packages

# A test would fetch what it needs, but two Mavens must not fill one local repository at once.
hadoop: java
	@$(PYTHON) -c 'from hadoop_gpu.pseudo_cluster.distribution import pinned_home; pinned_home("3.5.0"); pinned_home("3.3.4")'

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".$(if $(CUDA),[$(CUDA)])"
	touch $@

# Kernels are compiled for a GPU even where there is none.
.venv/installed-dev: setup.cfg | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$(or $(CUDA),cuda),hdfs,bench,dev]"
	touch $@

build/venv$(NEWEST)/installed: setup.cfg
	tools/make-venv $(NEWEST) $(@D)
	$(@D)/bin/pip install --quiet --no-compile --editable ".[$(or $(CUDA),cuda),hdfs,bench,dev]"
	touch $@
