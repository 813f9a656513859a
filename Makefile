# `make help` lists the targets.

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.PHONY: help run build dist images test test-quick test-slow test-k8s chaos lint fmt bench compare tools

# Runs what follows with the installed tools on PATH.
TOOLS := . scripts/env &&
PYTHON_ENV := .tools/venv/.installed
NODE_MODULES := $(addsuffix /node_modules/.package-lock.json,sdk/node tests/interop tests/identity tests/dashboard)
# The system tests that cover the most for their time.
QUICK_TESTS := tests/layout tests/http tests/stored/test_earlier_data.py tests/docs/test_reference.py \
	$(addprefix tests/system/,teams calls/test_nested_calls.py calls/test_schemas.py routing/test_routing.py \
	agents/test_slots.py graphs/test_conditions.py graphs/test_binding.py graphs/test_fallbacks.py)

IMAGES := $(addprefix reach-,registry protocol-tracker router scheduler gateway daily-report)
BUILDER ?= docker
BUILD_OPTIONS ?=
IMAGE_PREFIX ?=
IMAGE_TAG ?= dev

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

run: ## Build Reach, and have three agents write a news report
	cargo run --locked --bin reach -- up examples/daily-report/team.yaml --run examples/daily-report/graph.yaml \
		--listen 127.0.0.1:0 --data-dir target/daily-report

build: ## Build every program and test
	cargo build --locked --workspace --all-targets

dist: ## Build an archive of the programs, and the wheels of the command and the Python SDK, into dist/
	scripts/dist

images: ## Build the six images, with docker or another BUILDER. See docs/operations.md
	for image in $(IMAGES); do \
		$(BUILDER) build --file deploy/Dockerfile --target $$image --tag $(IMAGE_PREFIX)$$image:$(IMAGE_TAG) $(BUILD_OPTIONS) .; \
	done

test: build tools ## Run the tests, with a PostgreSQL and a Redis of their own
	scripts/with-services cargo test --locked --workspace --no-fail-fast -- --include-ignored
	scripts/with-services pytest --numprocesses 2
	scripts/with-services npm --prefix sdk/node test

test-quick: build tools ## Run the crates' tests and the main system tests, in under two minutes on a warm build
	scripts/with-services cargo test --locked --workspace --lib --bins
	scripts/with-services pytest --numprocesses 2 $(QUICK_TESTS)

test-slow: build tools ## Run the long tests: packages, proxies, monitoring, upgrades, outages, large inputs, and the API's fuzzing
	scripts/install-tools go go-grpc pgbouncer nginx traefik prometheus jaeger restate
	scripts/with-services pytest -m slow

test-k8s: tools ## Deploy to the cluster of KUBECONFIG, and scale and restart each service under load. See docs/operations.md
	$(TOOLS) pytest -m k8s tests/k8s

chaos: build tools ## Check the hub's promises under faults, on 20 seeds. ARGS picks, as in ARGS="--seeds 3,7 --jobs 2"
	$(TOOLS) PYTHONPATH=tests python -m chaos $(ARGS)

lint: tools ## Check formatting, lints and types
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(TOOLS) cargo deny --locked check licenses bans
	$(TOOLS) buf lint proto && buf format --diff --exit-code proto
	$(TOOLS) ruff check . && ruff format --check .
	$(TOOLS) mypy --strict sdk/python/src sdk/python/generate.py
	$(TOOLS) for example in $$(dirname examples/*/*.py | sort -u) bench; do mypy --strict "$$example"; done
	npm --prefix sdk/node run lint
	$(TOOLS) actionlint

fmt: tools ## Format all code
	cargo fmt --all
	$(TOOLS) buf format --write proto && ruff format .
	npm --prefix sdk/node run format

bench: ## Measure a release build on each store. ARGS picks what, as in ARGS="calls --store embedded"
	cargo build --locked --release
	scripts/with-services target/release/reach-bench $(ARGS)

compare: tools ## Measure a release build beside Restate. ARGS="--chart docs/comparison.svg" draws the figures too
	cargo build --locked --release
	scripts/install-tools restate
	$(TOOLS) python bench/compare.py target/release/reach $(ARGS)

tools: $(PYTHON_ENV) $(NODE_MODULES)
	scripts/install-tools initdb redis-server buf grpcurl protoc kubectl promtool cargo-deny actionlint docker-compose chromium
	npm --prefix sdk/node run --silent build

$(PYTHON_ENV): tests/requirements.txt bench/requirements.txt sdk/python/pyproject.toml
	python3 -m venv .tools/venv
	.tools/venv/bin/pip install --quiet --requirement tests/requirements.txt --editable 'sdk/python[dev]'
	touch $@

%/node_modules/.package-lock.json: %/package-lock.json
	npm --prefix $* ci --no-audit --no-fund
