# Every target first makes a virtual environment in .venv and installs what it needs there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A process that is done takes over tests from the other, so that both finish together.
PYTEST := $(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# Compiling every module takes longer than installing it, so only those that are imported are.
unexport PYTHONDONTWRITEBYTECODE

# The tests write many small files, which is quicker in memory. Containers may have little there.
ifeq ($(shell test "$$(df -Pk /dev/shm 2>/dev/null | awk 'NR == 2 {print $$4}')" -ge 4000000 2>/dev/null && echo roomy),roomy)
PYTEST := TMPDIR=/dev/shm $(PYTEST)
endif

.PHONY: demo test test-all test-bounds lint bench bench-quick formulas quality topics evidence fixed-length clean

demo: $(VENV)/.core
	$(BIN)/dask-apm demo

test: $(VENV)/.test
	$(PYTEST) -m "not (slow or data)"

test-all: $(VENV)/.test
	$(PYTEST)

# numba checks no index by default, and a read past an array's end crashes only now and then.
test-bounds: $(VENV)/.test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "not (slow or data)" tests/kernels tests/fitting

lint: $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench bench-quick: $(VENV)/.bench $(VENV)/peers/.done
	PEERS_PYTHON=$(VENV)/peers/bin/python $(BIN)/python benchmarks/performance.py $(if $(findstring quick,$@),--quick)

formulas: $(VENV)/.bench
	$(BIN)/python benchmarks/formulas.py

quality: $(VENV)/.bench
	$(BIN)/python benchmarks/quality.py --cache $(VENV)/lda

topics: $(VENV)/.bench
	$(BIN)/python benchmarks/topics.py --cache $(VENV)/lda
	$(BIN)/python benchmarks/topics.py --choice

evidence: $(VENV)/.bench
	$(BIN)/python benchmarks/evidence.py

fixed-length: $(VENV)/.bench
	$(BIN)/python benchmarks/fixed_length.py --cache $(VENV)/lda

clean:
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dask_apm needs Python 3.11 or newer; name one with PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

# Apart from the package, since adelie needs numpy 1.
$(VENV)/peers/.done: | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet adelie glum skglm
	@touch $@

$(VENV)/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.test $(VENV)/.lint $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	@touch $@
