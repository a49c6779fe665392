# Each target installs what it needs into .venv. Pass options on with ARGS, as in
#     make test ARGS="-k expiry"
#     make bench ARGS="--only embedded --databases sqlite"

# The first of these that is supported creates .venv. Name another with PYTHON=...
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins"

export DO_NOT_TRACK := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: help demo test lint bench pins
.DELETE_ON_ERROR:
.NOTPARALLEL:

help:
	@echo "make demo    Try draftgate on a simulated shop"
	@echo "make test    Run the tests, with PostgreSQL and Chromium if they are installed"
	@echo "make lint    Check style, types and the direction of imports"
	@echo "make bench   Measure approval cycles a second, beside the peers"
	@echo "make pins    Bring the pinned versions in line with the requirements (needs uv)"

demo: .venv/installed
	@$(BIN)/draftgate demo $(ARGS)

# By file, because the tests of one file may share a server.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev .venv-peers/installed
	@$(BIN)/python -m bench $(ARGS)

# Existing pins stay where they can. ARGS=--upgrade moves them all.
pins:
	$(PIN) pyproject.toml --all-extras --output-file constraints.txt $(ARGS)
	$(PIN) bench/peers.in --output-file bench/peers.txt $(ARGS)

.venv/pyvenv.cfg:
	@for python in $(PYTHON); do \
		if "$$python" -c '$(SUPPORTED)' 2>/dev/null; then \
			echo "Creating .venv with $$("$$python" --version)" >&2; \
			exec "$$python" -m venv .venv; \
		fi; \
	done; \
	echo "draftgate needs Python 3.11 to 3.14, and found none among: $(PYTHON)" >&2; \
	echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
	exit 1

# The build backend goes in first, because pip would not pin it in an isolated build.
.venv/installed: .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Installing draftgate" >&2
	@$(INSTALL) hatchling editables
	@$(INSTALL) --no-build-isolation --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@echo "Installing the development tools" >&2
	@$(INSTALL) --no-build-isolation --editable '.[mcp,postgres,dev]'
	@touch $@

# The peers run on the same Python as draftgate, and share no package with it.
.venv-peers/installed: .venv/pyvenv.cfg bench/peers.txt
	@echo "Installing the peers" >&2
	@$(BIN)/python -m venv --clear .venv-peers
	@.venv-peers/bin/python -m pip install --quiet --requirement bench/peers.txt
	@touch $@
