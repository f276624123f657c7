PYTHON ?= python3
BIN := .venv/bin

.PHONY: install run test test-all images validate-aws test-aws lint bench lock

install: .venv/installed

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "This needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

# What a local run needs, in the lock file's versions. It imports few of their modules, so none is compiled here.
.venv/runnable: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --constraint requirements.txt --editable ".[local]"
	@touch $@

.venv/installed: requirements.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps -r requirements.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	$(BIN)/python -m compileall -q pipelines
	@touch $@ .venv/runnable

node_modules/installed: package-lock.json
	@node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null || { \
		echo "The tests need Node.js 20 or newer, for CDK and the validators. 'make run' does not."; exit 1; }
	npm ci --no-audit --no-fund
	@touch $@

run: .venv/runnable
	@$(BIN)/python -m examples.digits

test: node_modules/installed install
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

test-all: node_modules/installed install images
	$(BIN)/pytest -q -n auto --dist worksteal $(PYTEST_ARGS)

# What the slow tests need of AWS's images: their Pythons, libraries and toolkits. Also Lightning and MLflow.
ON_PYTORCH := huggingface-5.3.0 huggingface-5.5.3 lightning mlflow
IMAGES := pytorch $(ON_PYTORCH) \
	$(if $(shell command -v micromamba),sklearn-1.9-0 xgboost-3.2-0 sklearn-1.2-1 tensorflow-2.5.1)
PYTHON_OF_sklearn-1.9-0 := 3.12
PYTHON_OF_sklearn-1.2-1 := 3.9
PYTHON_OF_tensorflow-2.5.1 := 3.7
# Few of the modules are ever imported, so compiling them all would take longer than the tests.
INSTALL := -m pip install --quiet --disable-pip-version-check --no-deps --no-compile

images: $(IMAGES:%=.venv/images/%/installed)

.venv/images/pytorch/installed: tests/containers/images/pytorch.txt | .venv/installed
	$(BIN)/pip install --quiet --disable-pip-version-check torch==2.13.0
	$(BIN)/python $(INSTALL) --upgrade --target $(@D) -r $<
	@touch $@

$(ON_PYTORCH:%=.venv/images/%/installed): .venv/images/%/installed: tests/containers/images/%.txt \
		| .venv/images/pytorch/installed
	$(BIN)/python $(INSTALL) --upgrade --target $(@D) -r $<
	@touch $@

.venv/images/xgboost-3.2-0/installed: tests/containers/images/xgboost-3.2-0.txt | .venv/images/sklearn-1.9-0/installed
	.venv/images/sklearn-1.9-0/bin/python $(INSTALL) --upgrade --target $(@D) -r $<
	@touch $@

.venv/images/%/installed: tests/containers/images/%.txt | .venv/installed
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge python=$(PYTHON_OF_$*) pip
	$(@D)/bin/python $(INSTALL) -r $<
	@touch $@

# Asks your AWS account whether it takes the examples' definitions. That is free, and creates nothing.
validate-aws: install
	PYTHONPATH=tests $(BIN)/python -m aws validate

# Uses your AWS account, and asks first. See docs/deploy.md.
test-aws: node_modules/installed install
	PYTHONPATH=tests $(BIN)/python -m aws

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m benchmarks

# Needs uv.
lock:
	uv pip compile --universal --python-version 3.11 --all-extras --group dev --no-annotate \
		--custom-compile-command "make lock" pyproject.toml -o requirements.txt
