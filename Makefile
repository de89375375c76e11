PYTHON ?= python3
PORT ?= 8000
INSTALL = .venv/bin/python -m pip install --quiet --constraint constraints.txt

.PHONY: run test lint bench

run: .venv/.run
	.venv/bin/forest-service serve --port $(PORT)

test: .venv/.test
	.venv/bin/python -m pytest $(ARGS)

lint: .venv/.test .venv/.lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/.bench
	.venv/bin/python -m benchmarks $(ARGS)

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) --editable '.[onnx]'
	@touch $@

.venv/.test .venv/.lint .venv/.bench: .venv/.%: pyproject.toml constraints.txt | .venv/bin/python
	$(INSTALL) --editable '.[$*]'
	@touch $@
