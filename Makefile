# Every target sets up what it needs in .venv. Python 3.11 or later: make PYTHON=python3.12 test
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint kafka settings clean

demo: .venv/ui.installed
	$(BIN)/stream-detector demo

test: .venv/dev.installed
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A real broker on localhost:9092, until Ctrl-C. Needs Java 17 and Maven.
kafka: .venv/dev.installed
	$(BIN)/python -m tests.support.broker

# Write docs/settings.md from the code.
settings: .venv/dev.installed
	$(BIN)/python -m tests.docs.settings_page > docs/settings.md

clean:
	rm -rf .venv build dist .*_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"Python 3.11 or later is needed; name one with: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
