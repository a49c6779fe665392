# Each target installs what it needs into .venv and .outside. Pass options on with ARGS, as in
#     make test ARGS="-k expiry"
#     make bench ARGS="--only embedded --databases sqlite"

# The first of these that is supported creates .venv. Name another with PYTHON=...
PYTHON ?= python3 python3.14 python3.13 python3.12 python3.11 python
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 14))
SUPPORTED_BY_CREWAI := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EXTRAS := apprise,claude,langchain,mcp,openai-agents,otel,postgres,pydantic-ai,slack
PIN := uv pip compile --quiet --universal --python-version 3.11 --no-annotate \
	--custom-compile-command "make pins"
# By file, because the tests of one file may share a server.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile

# The conformance suite crashes on anything older than Node 22.
NODE_IS_NEW := process.exit(+(parseInt(process.versions.node) < 22))
NPM := PATH="$(CURDIR)/.outside/node/bin:$$PATH" npm --loglevel=error --no-audit --no-fund \
	--no-update-notifier --ignore-scripts

export DO_NOT_TRACK := 1
export PIP_DISABLE_PIP_VERSION_CHECK := 1

.PHONY: help demo test test-all lint docs bench frameworks torture pins
.DELETE_ON_ERROR:
.NOTPARALLEL:

help:
	@echo "make demo      Try draftgate on a simulated shop"
	@echo "make test      Run the quick tests, with PostgreSQL and Chromium if they are installed"
	@echo "make test-all  Also the slow ones, and those with outside programs (needs micromamba)"
	@echo "make lint      Check style, types and the direction of imports"
	@echo "make docs      Write docs/reference from the code"
	@echo "make bench     Measure cycles a second beside the peers, and then each feature"
	@echo "make frameworks  Count the writes of agents that are replayed, raced and killed"
	@echo "make torture   Kill, pause and starve real servers, and check every write"
	@echo "make pins      Bring the pinned versions in line with the requirements (needs uv)"

demo: .venv/installed
	@$(BIN)/draftgate demo $(ARGS)

# A file that ARGS names is run whole.
test: .venv/installed-dev
	$(PYTEST) $(if $(findstring tests/,$(ARGS)),,-m "not slow" --ignore tests/outside) $(ARGS)

test-all: .venv/installed-dev .outside/installed-npm .outside/installed-pypi \
		.outside/installed-crewai .outside/installed-adk .outside/temporal/bin/temporal \
		.outside/python3.11/bin/python .outside/python3.14/bin/python
	$(PYTEST) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m support.reference

bench: .venv/installed-dev .venv-peers/installed .outside/installed-npm
	@$(BIN)/python -m bench $(ARGS)

frameworks: .venv/installed-dev
	@$(BIN)/python -m bench.frameworks $(ARGS)

torture: .venv/installed-dev
	@$(BIN)/python -m torture $(ARGS)

# Existing pins stay where they can. ARGS=--upgrade moves them all.
pins: .outside/node/bin/node
	$(PIN) pyproject.toml --all-extras --output-file constraints.txt $(ARGS)
	$(PIN) bench/peers.in --output-file bench/peers.txt $(ARGS)
	$(PIN) support/programs/requirements.in --output-file support/programs/requirements.txt $(ARGS)
	$(PIN) pyproject.toml support/programs/crewai.in \
		--output-file support/programs/crewai.txt $(ARGS)
	$(PIN) pyproject.toml support/programs/adk.in \
		--output-file support/programs/adk.txt $(ARGS)
	cd support/programs && $(NPM) install --package-lock-only --omit-lockfile-registry-resolved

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
	@$(INSTALL) --no-build-isolation --editable '.[$(EXTRAS),dev]'
	@touch $@

# The peers run on the same Python as draftgate, and share no package with it.
.venv-peers/installed: .venv/pyvenv.cfg bench/peers.txt
	@echo "Installing the peers" >&2
	@$(BIN)/python -m venv --clear .venv-peers
	@.venv-peers/bin/python -m pip install --quiet --requirement bench/peers.txt
	@touch $@

# support/outside.py knows what is where in .outside.
.outside/node/bin/node:
	@rm -rf .outside/node
	@if node --eval '$(NODE_IS_NEW)' 2>/dev/null && command -v npm >/dev/null; then \
		mkdir -p $(@D) && ln -s "$$(node --print process.execPath)" $@; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing Node from conda-forge" >&2; \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.outside/node" \
			--override-channels --channel conda-forge nodejs=22 >&2; \
	else \
		echo "make $(MAKECMDGOALS) needs Node 22 or later, with npm, and found none." >&2; \
		echo "Put it on PATH, or install micromamba, which fetches it from conda-forge." >&2; \
		exit 1; \
	fi

.outside/installed-npm: support/programs/package.json support/programs/package-lock.json \
		| .outside/node/bin/node
	@echo "Installing the outside programs from npm" >&2
	@cp $^ .outside
	@cd .outside && $(NPM) ci >&2
	@touch $@

.outside/installed-pypi: .venv/pyvenv.cfg support/programs/requirements.txt
	@echo "Installing the outside programs from PyPI" >&2
	@$(BIN)/python -m venv --clear .outside/python
	@.outside/python/bin/python -m pip install --quiet \
		--requirement support/programs/requirements.txt
	@touch $@

# Each framework gets draftgate's plain install beside it, in one pip command, which fails if the
# two do not fit. Most of their modules are never imported, so none is compiled in advance.
.outside/installed-crewai .outside/installed-adk: .outside/installed-%: .outside/%/pyvenv.cfg \
		pyproject.toml
	@echo "Installing $* beside draftgate" >&2
	@.outside/$*/bin/python -m pip install --quiet --no-compile \
		--constraint support/programs/$*.txt hatchling editables
	@.outside/$*/bin/python -m pip install --quiet --no-compile --no-build-isolation \
		--requirement support/programs/$*.txt --editable .
	@touch $@

.outside/adk/pyvenv.cfg: .venv/pyvenv.cfg support/programs/adk.txt
	@$(BIN)/python -m venv --clear $(@D)

.outside/crewai/pyvenv.cfg: .venv/pyvenv.cfg support/programs/crewai.txt
	@for python in $(BIN)/python $(PYTHON); do \
		if "$$python" -c '$(SUPPORTED_BY_CREWAI)' 2>/dev/null; then \
			exec "$$python" -m venv --clear $(@D); \
		fi; \
	done; \
	echo "CrewAI needs Python 3.11 to 3.13, and found none among: $(PYTHON)" >&2; \
	echo "Install one, or name it: make $(MAKECMDGOALS) PYTHON=/path/to/python" >&2; \
	exit 1

# The oldest and the newest Python, for the tests that install draftgate.
.outside/python%/bin/python:
	@rm -rf .outside/python$*
	@if python$* -c '' 2>/dev/null; then \
		mkdir -p $(@D) && ln -s "$$(python$* -c 'import sys; print(sys.executable)')" $@; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing Python $* from conda-forge" >&2; \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.outside/python$*" \
			--override-channels --channel conda-forge python=$* >&2; \
	else \
		echo "Found neither python$* nor micromamba, so installing on it is left out." >&2; \
	fi

.outside/temporal/bin/temporal:
	@rm -rf .outside/temporal
	@if command -v temporal >/dev/null; then \
		mkdir -p $(@D) && ln -s "$$(command -v temporal)" $@; \
	elif command -v micromamba >/dev/null; then \
		echo "Installing Temporal from conda-forge" >&2; \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.outside/temporal" \
			--override-channels --channel conda-forge temporalio-cli=1.7.0 >&2; \
	else \
		echo "Found neither temporal nor micromamba, so Temporal's tests are left out." >&2; \
	fi
