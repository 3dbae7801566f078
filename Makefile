PYTHON ?= python$(shell cat .python-version)
MINUTES ?= 3
BIN := $(CURDIR)/.venv/bin
READY := .venv/ready
# Static tools do not follow setuptools' package-dir, so they read the package from links laid out as it installs.
LINKED := build/lint

.PHONY: sim fuzz rtl test lint bench lock

sim: $(READY)
	"$(BIN)/trigforge" sim

fuzz: $(READY)
	"$(BIN)/trigforge" fuzz --minutes $(MINUTES)

rtl: $(READY)
	"$(BIN)/trigforge" export --all --out rtl/generated

test: $(READY)
	"$(BIN)/pytest" -q -n auto --dist worksteal

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	rm -rf $(LINKED)/trigforge
	mkdir -p $(LINKED)/trigforge
	for path in trigforge/* golden hdl_gen rtl testbenches; do ln -s "../../../$$path" $(LINKED)/trigforge/; done
	cd $(LINKED) && "$(BIN)/mypy" --config-file ../../pyproject.toml -p trigforge
	cd $(LINKED) && "$(BIN)/lint-imports" --config ../../pyproject.toml

bench: $(READY)
	"$(BIN)/python" -m benchmarks

lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet ".[dev]"
	build/lock/bin/pip freeze --all --exclude trigforge --exclude pip > constraints.txt

# Only a new Python empties .venv, which may also hold what its user installed.
.venv/pyvenv.cfg: .python-version
	@$(PYTHON) --version || { echo "trigforge needs $(PYTHON): see docs/installation.md"; exit 2; }
	$(PYTHON) -m venv --clear .venv

$(READY): .venv/pyvenv.cfg pyproject.toml constraints.txt
	@echo "Setting up .venv"
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
