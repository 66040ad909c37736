# Every target installs what it needs, given make, Python 3.11+ and micromamba (or mamba or conda).
PYTHON ?= python3
REGISTRY ?= localhost
TAG ?= dev
PLATFORM ?= linux/amd64
BUILDER ?= $(firstword $(foreach name,docker podman buildah,$(shell $(name) info >/dev/null 2>&1 && echo $(name))))
TESTS_AT_ONCE ?= $(shell $(PYTHON) -m hack.parallelism)

BOOTSTRAP = $(PYTHON) -m hack.bootstrap
CLUSTER = $(PYTHON) -m hack.cluster
ONE_NODE = $(CLUSTER) nodes remove
PREPARE_ALL = .venv/bin/python -m tests.support.java && $(ONE_NODE) && .venv/bin/python -m tests.support.cluster.images
PYTEST = .venv/bin/pytest --ignore tests/benchmarks

.PHONY: help demo nodes run unit test bench soak lint docs crds images env clean constraints python venv
.NOTPARALLEL:

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

demo: python ## Start a cluster, install the chart and watch the smallest example complete jobs
	@$(CLUSTER) demo

nodes: python ## Give the cluster three nodes; NODES_ARGS="power-off node-2" fails one, and "remove" ends it
	@$(CLUSTER) nodes $(or $(NODES_ARGS),add)

run: venv ## Run the operator on this machine, against the cluster, until Ctrl-C
	@$(CLUSTER) operator

unit: venv ## Run the tests that need only Python; PYTEST_ARGS="-k cron" narrows them
	@$(PYTEST) $$(grep -rl --include="test_*.py" "pytest.mark.unit" tests) -m "unit and not tools" $(PYTEST_ARGS)

# The cluster starts, and the images and Java servers are built, ahead of pytest, unless tests are named.
# A build among the tests would starve their servers.
# Tests start many processes, and under PYTHONDONTWRITEBYTECODE each would compile the source again.
# The disruptive tests mostly wait, so those that need no cluster run beside them, on two thirds of the
# processes. The disruptive tests' report is short, so that the others' failures stay near the end.
# pytest exits with 5 when it selects nothing, which is fine unless all three runs do.
test: venv ## Run the tests; PYTEST_ARGS="tests/operator -k lease" narrows them
	@$(BOOTSTRAP) test-tools
	@.venv/bin/python -m compileall -q admin api backends cli operator worker-image
	@$(if $(filter tests/%,$(PYTEST_ARGS)),$(if $(filter tests/cluster%,$(PYTEST_ARGS)),$(ONE_NODE) && $(CLUSTER) up),$(PREPARE_ALL))
	@$(PYTEST) -m "cluster and not disruptive" --numprocesses $(TESTS_AT_ONCE) --dist worksteal $(PYTEST_ARGS); together=$$?; \
	case $$together in 0 | 1 | 5) ;; *) exit $$together ;; esac; \
	$(PYTEST) -m disruptive --quiet $(PYTEST_ARGS) >.cache/disruptive.log 2>&1 & background=$$!; \
	trap 'kill $$background' INT TERM; \
	$(PYTEST) -m "not cluster" --numprocesses $$(((2 * $(TESTS_AT_ONCE) + 1) / 3)) --dist loadgroup $(PYTEST_ARGS); local=$$?; \
	wait $$background; alone=$$?; cat .cache/disruptive.log; \
	case $$together$$local$$alone in 555 | *[!05]*) exit 1 ;; esac

bench: venv ## Measure Oxherd beside its peers; BENCH_ARGS="throughput --backend redis" narrows it
	@$(BOOTSTRAP) test-tools
	@.venv/bin/python -m tests.benchmarks $(BENCH_ARGS)

soak: venv ## Run 100,000 jobs through the cluster under faults; SOAK_ARGS="--seed 7" changes them
	@$(BOOTSTRAP) test-tools
	@.venv/bin/python -m tests.soak $(SOAK_ARGS)

lint: venv ## Check style, formatting, types and the layers of imports
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

docs: venv ## Build the manual as a site in .cache/site; a dead link fails it
	@rm -rf .cache/site
	.venv/bin/sphinx-build --quiet --fail-on-warning --conf-dir docs . .cache/site
	@echo "Open .cache/site/docs/index.html"

crds: venv ## Generate the CRDs from the models, and install.yaml from the chart
	.venv/bin/python -m hack.generate
	@.venv/bin/python -m hack.plain_manifest

images: ## Build REGISTRY/oxherd-{operator,worker,bullmq-worker}:TAG for the nodes' PLATFORM
	@test -n "$(BUILDER)" || { echo "error: make images needs a running Docker engine, podman or buildah" >&2; exit 1; }
	$(BUILDER) build --platform $(PLATFORM) $(BUILD_ARGS) -f operator/Containerfile -t $(REGISTRY)/oxherd-operator:$(TAG) .
	$(BUILDER) build --platform $(PLATFORM) $(BUILD_ARGS) -f worker-image/Containerfile -t $(REGISTRY)/oxherd-worker:$(TAG) .
	$(BUILDER) build --platform $(PLATFORM) $(BUILD_ARGS) --build-arg PACKAGES=bullmq-worker -f worker-image/Containerfile \
		-t $(REGISTRY)/oxherd-bullmq-worker:$(TAG) .
	@echo "To publish them:"
	@for name in operator worker bullmq-worker; do echo "    $(BUILDER) push $(REGISTRY)/oxherd-$$name:$(TAG)"; done

env: venv ## eval "$(make -s env)" points KUBECONFIG at the cluster and puts the tools on PATH
	@$(CLUSTER) env

clean: python ## Remove the cluster
	@$(CLUSTER) down

constraints: python ## Pin the packages that pyproject.toml has gained
	@$(BOOTSTRAP) constraints

venv: python
	@$(BOOTSTRAP) venv

python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
	{ echo "error: Python 3.11 or later is needed, and $(PYTHON) is not that. Name one: make PYTHON=python3.13" >&2; exit 1; }
