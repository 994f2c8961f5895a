PYTHON ?= python3
SCRIPT ?= softmax_mnist.py
ARGS ?=
BIN := .venv/bin
# TensorFlow has no build for a later Python, and none after 2.16 for an Intel Mac, which stops at 3.12.
IS_SUPPORTED := import platform, sys; \
	last = 12 if (sys.platform, platform.machine()) == ("darwin", "x86_64") else 14; \
	sys.exit(None if (3, 11) <= sys.version_info[:2] <= (3, last) else \
	"error: this needs Python 3.11 to 3.%d, not %s; name another, as in: make run PYTHON=python3.12" \
	% (last, platform.python_version()))

.PHONY: run test test-oldest lint benchmark results environment

run: .venv/has-requirements
	$(BIN)/python $(SCRIPT) $(ARGS)

test: .venv/has-dev
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

test-oldest: .venv/has-oldest
	.venv/oldest/bin/python -m pytest -q -m oldest

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

benchmark: .venv/has-benchmark
	$(BIN)/python -m benchmarks.speed $(ARGS)

results: .venv/has-requirements
	$(BIN)/python -m benchmarks.results $(ARGS)

# Keeps a .venv that will do, and replaces one that an unsupported Python made.
environment:
	@$(BIN)/python -c '$(IS_SUPPORTED)' 2>/dev/null || \
		{ $(PYTHON) -c '$(IS_SUPPORTED)' && $(PYTHON) -m venv --clear .venv; }

.venv/pyvenv.cfg: environment ;

.venv/has-requirements: requirements.txt .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r requirements.txt
	@touch $@

.venv/has-dev .venv/has-benchmark: .venv/has-%: requirements.txt pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -e ".[$*]"
	@touch $@

.venv/has-oldest: requirements.txt .venv/pyvenv.cfg
	$(BIN)/python -m venv .venv/oldest
	.venv/oldest/bin/python -m pip install --quiet --disable-pip-version-check \
		"tensorflow==2.16.*" "tf-keras==2.16.*" pytest -r requirements.txt
	@touch $@
