PYTHON ?= python3
BIN := .venv/bin
# The CPU build of torch. For an NVIDIA GPU: make install TORCH=cuda
TORCH ?= cpu
TORCH_PIN := $(shell grep -o '^torch==[0-9.]*' requirements.lock)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
APT_INSTALL = $(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends
SERVERS := postgresql prometheus prometheus-alertmanager chromium fonts-dejavu-core git
# One process more than a small machine has cores, since many tests wait for a server.
PYTEST := $(BIN)/pytest -n 3 --dist loadfile

.PHONY: benchmark demo up install servers llama lint test test-full detection lock

demo: install
	$(BIN)/mmc-exporter demo

up:
	deploy/make-secrets.sh
	docker compose up --detach --build --force-recreate --wait
	@echo "Status: http://localhost:10049  Grafana: http://localhost:3000 (admin, password in secrets/grafana_password)"

install: .venv/installed-$(TORCH)

.venv/installed-$(TORCH): pyproject.toml requirements.lock
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(APT_INSTALL) python3-venv; }
	$(PYTHON) -m venv .venv
ifeq ($(TORCH),cpu)
	$(BIN)/pip install -q --no-deps --no-index $(TORCH_PIN) 2>/dev/null \
	  || $(BIN)/pip install -q --no-deps --index-url https://download.pytorch.org/whl/cpu $(TORCH_PIN)
else
	$(BIN)/pip install -q --force-reinstall $(TORCH_PIN)
endif
	$(BIN)/pip install -q --no-deps -r requirements.lock -e .
	touch $@

servers:
	dpkg -s $(SERVERS) >/dev/null 2>&1 || { $(APT_INSTALL) $(SERVERS); }
	command -v docker-compose >/dev/null || docker compose version >/dev/null 2>&1 || { $(APT_INSTALL) docker-compose; }

# A real OpenAI-compatible server and a small language model, for the test of `labeller: endpoint`.
LLAMA := .llama_cache

llama: $(LLAMA)/server/bin/llama-server $(LLAMA)/model.gguf

$(LLAMA)/server/bin/llama-server:
	@command -v micromamba >/dev/null || { echo "micromamba is missing, and llama.cpp comes from conda-forge." \
	  "Install it as https://mamba.readthedocs.io says, and run make again." >&2; exit 1; }
	micromamba create -qy -p $(CURDIR)/$(LLAMA)/server --override-channels -c conda-forge 'llama.cpp>=9222=cpu*'

$(LLAMA)/model.gguf: | install
	$(BIN)/pip install -q --no-deps --upgrade --target $(LLAMA)/python gguf==0.19.0
	PYTHONPATH=$(LLAMA)/python $(BIN)/python -m tests.llama $@.part
	mv $@.part $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: servers lint
	$(BIN)/python -m compileall -q exporter  # or each command that a test starts may compile it again
	$(PYTEST) -m 'not full'

test-full: servers llama lint
	MMC_TEST_FULL=1 $(PYTEST)

benchmark: servers install
	$(BIN)/python -m benchmarks

# The figures of docs/evidence/detection.md. The peers get a virtualenv of their own, and need Python 3.11.
PEERS := .detection_cache/peers

detection: install $(PEERS)/installed
	$(BIN)/python -m benchmarks.detection --peers $(PEERS)/bin/python --nih
	$(BIN)/python -m benchmarks.estimated_auroc

$(PEERS)/installed: benchmarks/detection/peers.lock
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q --no-deps --no-compile -r $<
	touch $@

# Needs uv. CUDA's packages are left out: torch brings them itself where TORCH=cuda asks for it.
lock:
	echo $(TORCH_PIN) | uv pip compile -q pyproject.toml --universal --python-version 3.11 --extra images --extra dask --group dev \
	  --constraint - --no-header --no-annotate | grep -vE '^(nvidia-|cuda-|triton)' > requirements.new
	mv requirements.new requirements.lock
