# Every target does its own set-up. All that a machine needs is Python 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= 2
BIN := $(VENV)/bin
# It goes last, to give Chromium the shaders that all other tests have recorded.
WGSL_TEST := tests/frontend/web/test_wgsl.py

.PHONY: demo test test-slow lint bench system-packages

demo: $(VENV)/.has-demo
	$(BIN)/python examples/digits.py

test: $(VENV)/.has-dev system-packages
	$(BIN)/lit -sv -j $(JOBS) tests
	@rm -rf build/wgsl
	$(BIN)/pytest -q -rsfE -n $(JOBS) -m "not slow" --junitxml=build/test.xml --record-wgsl=build/wgsl

test-slow: $(VENV)/.has-dev $(VENV)/.has-hosts system-packages
	$(BIN)/pytest -q -rsfE -n $(JOBS) -m slow --junitxml=build/test-slow.xml --record-wgsl=build/wgsl \
		--ignore=$(WGSL_TEST)
	$(BIN)/pytest -q -rsfE $(WGSL_TEST) --junitxml=build/test-wgsl.xml

lint: $(VENV)/.has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/check_wheel.py

# Needs Node 22 or later. One table: `make bench BENCH="wasm --hosts node"`.
bench: $(VENV)/.has-bench build/peers/onnxruntime benchmarks/js/node_modules system-packages
	PYTHONPATH=build/peers $(BIN)/python -m benchmarks $(BENCH)

# It has the import name of the plain onnxruntime, so it is kept out of the environment.
build/peers/onnxruntime: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-deps --target $(@D) "onnxruntime-webgpu~=1.27.0"

benchmarks/js/node_modules: benchmarks/js/package.json
	cd $(@D) && npm install --engine-strict --no-package-lock --no-audit --no-fund
	@touch $@

system-packages:
	@tools/install-system-packages

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Stepwell needs Python 3.11 or later; name one with `make PYTHON=python3.11`")'
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

# Installs Stepwell with the extra of that name, again whenever the dependencies may have changed.
$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
