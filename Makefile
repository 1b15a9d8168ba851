# Every target compiles with the same settings, so all share Go's build cache.
export CGO_ENABLED := 0
export GOFLAGS += -trimpath

FIND := go run ./internal/testkit/programs/find

.PHONY: build quick test race lint demo chaos compare bench bench-large bench-hub bench-workers bench-memory bench-console dist images

build:
	go build -o bin/ ./cmd/...

# The packages whose tests start no server and install no program: those that link neither the
# package that finds such programs, nor Temporal's server.
quick:
	@tests=$$(go list -test -f '{{.ImportPath}} {{join .Deps " "}}' ./...) && \
	go test -count=1 $$(echo "$$tests" | grep -v -e /internal/testkit/programs -e go.temporal.io/server | sed -n 's/^\([^ ]*\)\.test .*/\1/p')

# -count=1, because Go's test cache cannot see the programs that scenarios build and run.
test:
	go test -count=1 -timeout=40m ./...

# The programs that scenarios run are watched too, so every report goes to a file. It needs a C compiler.
race: export CGO_ENABLED := 1
race: export SLIPWAY_TEST_PROGRAMS := $(CURDIR)/bin/race
race: export GORACE := log_path=$(CURDIR)/bin/race/report atexit_sleep_ms=0
race:
	rm -f bin/race/report.*
	go build -race -o bin/race/ ./cmd/...
	go test -race -count=1 -timeout=90m ./...; status=$$?; ! cat bin/race/report.* 2>/dev/null && exit $$status

# The linter's cache names files by their whole paths, so two checkouts cannot share one.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache
lint:
	lint=$$($(FIND) golangci-lint) && "$$lint" run --allow-serial-runners ./...
	go vet ./...
	go tool -modfile=.ci/tools/go.mod workflowcheck -config .ci/workflowcheck.yaml -test=false ./workflows/...

# Not `go run`, which would stand between the demo and its signals.
demo:
	go build -o bin/slipway-demo ./testsuite/demo
	@exec bin/slipway-demo

# `make chaos SEED=7` draws other sequences, commits and faults.
SEED ?= 1
chaos:
	go test -count=1 -timeout=90m -run Random ./worker/internal/rig -rig.first=$(SEED)00000 -rig.sequences=10000
	go test -count=1 -timeout=60m -v -run Chaos ./testsuite/e2e \
		-chaos.seed=$(SEED) -chaos.clusters=10 -chaos.bundles=50 -chaos.faults=100

# `make compare CHARTS=DIR ONLY='vault|kyverno' ARGS=-v` compares some of the charts, and lists the intended differences too.
compare:
	go build -o bin/slipway-compare ./testsuite/compare
	@exec bin/slipway-compare -charts '$(CHARTS)' -only '$(value ONLY)' $(ARGS)

# `make bench ARGS=-help` lists the benchmark's flags. `ARGS='-charts DIR'` times the charts of a folder, as `make compare` takes it.
bench:
	go run ./testsuite/bench $(ARGS)

bench-large:
	go run ./testsuite/bench -large

bench-hub:
	go run ./testsuite/bench/hub $(ARGS)

bench-console:
	go run ./testsuite/bench/hub -console $(ARGS)

bench-workers:
	go run ./testsuite/bench/hub -runs 1 -workers 3 -clusters 10000 -check-in-interval 30s -plan-clusters 0 $(ARGS)

bench-memory:
	go run ./testsuite/bench/hub -runs 1 -memory data,source,index,rollouts

# `make dist VERSION=v1.2.3 PLATFORMS=linux/arm64` builds one archive, and the charts.
VERSION ?= $(shell git describe --tags --always --dirty)
DIST ?= dist
dist: PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
dist:
	go run ./tools/dist archives -version '$(VERSION)' -out '$(DIST)' $(PLATFORMS)

# `make images REGISTRY=registry.example.com/platform` pushes them too.
images: PLATFORMS ?= linux/amd64 linux/arm64
images:
	go run ./tools/dist images -version '$(VERSION)' -out '$(DIST)' -registry '$(REGISTRY)' $(PLATFORMS)
