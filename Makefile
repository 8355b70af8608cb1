PYTHON ?= python3
BIN := .venv/bin
PACKAGES := analysis cli common gateway hub models recordings sensors simulators

.PHONY: demo test lint types

demo: .venv/demo-installed
	$(BIN)/pulsegate demo $(ARGS)

test: .venv/test-installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	cd .typing && ../$(BIN)/lint-imports ../pyproject.toml

types: .venv/test-installed .venv/mypy .typing
	cd .typing && ../.venv/mypy/bin/mypy --python-executable ../$(BIN)/python --config-file ../pyproject.toml \
	    -p pulsegate -p benchmarks

# mypy and editors cannot follow setuptools' package-dir, so they get links under the installed names.
.typing: Makefile
	rm -rf .typing
	mkdir -p .typing/pulsegate
	ln -s ../benchmarks .typing/benchmarks
	ln -s ../../pulsegate/__init__.py .typing/pulsegate/
	for package in $(PACKAGES); do ln -s ../../$$package .typing/pulsegate/$$package; done

# In an environment of its own: Flower's pins would hold it at a release that misreads SQLAlchemy's types.
.venv/mypy: | $(BIN)/pip
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet 'mypy>=2'

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "pulsegate needs Python 3.11 or newer")'
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[hub]'
	touch $@

.venv/test-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet torch==2.13.0 --editable '.[hub,lab,federated,spark,dev]'
	touch $@
