# Each target sets up what it needs in .venv, from only Python 3.11+, make and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
COMPILED := $(shell find knnkit metrics -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')
INSTALL := $(BIN)/pip install -q --no-build-isolation --editable '.[all]'
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
KERNEL_TESTS := exactness hamming haversine mixed pairwise routes screens sets sparse strings tree
export PATH := $(BIN):$(PATH)

.PHONY: demo test lint sanitize fuzz bench build clean
.PHONY: check-build check-oldest check-aarch64 check-packages

demo: build
	$(BIN)/knnkit compare examples/towns.csv --target country
	@echo && mkdir -p build
	$(BIN)/knnkit fit examples/towns.csv --target country --metric tfidf -o build/towns.knn
	@echo
	printf 'name\nVilleneuve\nNeustadt\nCastelnuovo\n' | $(BIN)/knnkit predict build/towns.knn -

test: build $(VENV)/.test
	$(BIN)/pytest -q

# mypy sees metrics/ as knnkit.metrics only if both are in one tree.
lint: $(VENV)/.build $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $(filter-out %.h,$(COMPILED))
	rm -rf build/typed/knnkit && mkdir -p build/typed/knnkit
	ln -s $(abspath $(wildcard knnkit/*) metrics) build/typed/knnkit
	cd build/typed && $(BIN)/mypy --config-file $(abspath pyproject.toml) -p knnkit

# Python itself is not instrumented, so the runtime is preloaded and its exit-time leaks ignored.
# The sanitizer reserves terabytes of addresses, so it cannot run under a limit on those.
# Its allocator, in GCC 12, can hang a child that is forked while another thread allocates.
sanitize: build $(VENV)/.test
	CFLAGS='$(SANITIZERS)' LDFLAGS='$(SANITIZERS)' \
	    $(BIN)/python setup.py -q build --build-base build/sanitized --build-lib build/sanitized/lib
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so)" \
	    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
	    PYTHONPATH=$(abspath build/sanitized/lib) $(BIN)/pytest -q --capture=sys \
	    -k 'not limit_on_the_address_space and not whatever_another_thread' $(TESTS)

fuzz: build $(VENV)/.test $(VENV)/.fuzz
	for each in fuzz/*.py; do \
	    $(BIN)/python $$each -max_total_time=120 -len_control=0 -max_len=128 || exit 1; \
	done

bench: build
	$(BIN)/pip install -q -r benchmarks/requirements.txt
	$(BIN)/python benchmarks/run.py $(DATA)

# The release checks test HEAD in environments of their own. CONTRIBUTING.md describes them.
check-build:
	tools/suite.sh $(notdir $(lastword $(CC)))-$(notdir $(PYTHON)) $(TESTS)

# Old libraries call what their own, new dependencies have deprecated.
check-oldest:
	RESOLUTION=lowest-direct tools/suite.sh oldest -W ignore::DeprecationWarning $(TESTS)

check-aarch64:
	tools/aarch64.sh $(or $(TESTS),$(KERNEL_TESTS:%=test_%.py))

check-packages:
	tools/packages.sh

build: $(VENV)/.compiled

clean:
	rm -rf $(VENV) build *.egg-info
	find knnkit metrics -name '*.so' -delete

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q 'pip>=25.1'

$(VENV)/.build $(VENV)/.test $(VENV)/.lint $(VENV)/.fuzz: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --group $*
	touch $@

# Install when the settings change; when only Cython or C changes, rebuild just that.
$(VENV)/.compiled: $(VENV)/.build setup.py $(COMPILED)
	@echo "Compiling knnkit. The first time takes a few minutes."
	$(if $(filter-out $(COMPILED),$?),$(INSTALL),$(BIN)/python setup.py -q build_ext --inplace)
	touch $@
