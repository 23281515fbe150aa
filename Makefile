# Each target installs what it needs into .tools/, unless that is already on PATH.
export PATH := $(CURDIR)/.tools/bin:$(CURDIR)/.tools/env/bin:$(PATH)
SHELL := bash
PYTHON := $(CURDIR)/.tools/python/bin/python
WASM := --target wasm32-unknown-unknown
POSTERN := $(or $(CARGO_TARGET_DIR),target)/debug/postern
RELEASE := $(abspath $(subst /debug/,/release/,$(POSTERN)))

.PHONY: demo demo-login demo-ui run build debug dist test test-oldest-envoy test-istio record-istio test-upgrade test-envoy-gateway fuzz soak lint manifests reference bench bench-engine bench-controller bench-keys bench-hub bench-limits bench-neighbour

demo: debug
	@scripts/install-tools envoy
	@POSTERN_BIN=$(POSTERN) examples/toystore/demo.sh

demo-login: debug
	@scripts/install-tools envoy provider
	@POSTERN_BIN=$(POSTERN) examples/login/demo.sh

demo-ui: debug
	@scripts/install-tools envoy
	@POSTERN_BIN=$(POSTERN) examples/console/demo.sh

run: debug
	@scripts/install-tools envoy
	$(POSTERN) run -f examples/toystore

build:
	@scripts/install-tools rust
	cargo build --locked --release --package postern

# With the whole workspace's features, so that the tests reuse what it compiles.
debug:
	@scripts/install-tools rust
	cargo build --locked --workspace

# Much of the time goes to starting API servers, which is quicker if Go collects garbage less often.
test: export GOGC := 500
test: debug
	@scripts/install-tools envoy wasm-test-runner kubernetes helm crane registry valkey redis prometheus openssl \
		python-clients provider chromium listener-crds
	cargo test --locked --workspace --no-fail-fast
	CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_RUNNER=wasm-bindgen-test-runner WASM_BINDGEN_TEST_TIMEOUT=300 \
		cargo test --locked $(WASM) --lib --package postern-shared --package postern-filter

# The tests that send requests, on the oldest Envoy that is supported.
test-oldest-envoy: debug
	@scripts/install-tools envoy-1.36 valkey openssl
	POSTERN_ENVOY=envoy-1.36 cargo test --locked --workspace --no-fail-fast --test files --test hub -- \
		golden:: recorded:: grpc:: bad_requests:: mtls:: plain_envoy:: x509:: outside:: paused_requests:: token_limits:: bodies:: webhooks:: key_rotation:: \
		sessions:: logs::

# Against real istiod and its agent, from PATH. ONLY chooses tests; TOPOLOGIES and SEED set the random ones.
test-istio: debug
	@scripts/install-tools istio envoy kubernetes helm registry openssl
	cargo test --locked --workspace --test istio --no-run
	scripts/isolated cargo test --frozen --workspace --test istio -- --test-threads 1 --nocapture --skip envoy_gateway:: --skip upgrade:: $(ONLY)

# Writes what istiod sends for each folder of tests/istio/scenarios and for a waypoint, which `make test` replays.
record-istio:
	@RECORD=1 $(MAKE) --no-print-directory test-istio ONLY="scenarios:: waypoint::"

# From the last release, which it builds from the repository's history, on real istiod and under load.
LAST_RELEASE := 06b3cbb
test-upgrade: export POSTERN_RELEASE := $(CURDIR)/target/last-release
test-upgrade: debug
	@scripts/install-tools istio envoy kubernetes helm registry openssl
	mkdir -p $(POSTERN_RELEASE) && git archive $(LAST_RELEASE) | tar -xC $(POSTERN_RELEASE)
	cd $(POSTERN_RELEASE) && cargo build --locked --workspace --target-dir target
	cargo test --locked --workspace --test istio --no-run
	scripts/isolated cargo test --frozen --workspace --test istio -- --nocapture upgrade::

# Against real Envoy Gateway, from PATH. With RECORD=1 it writes what `make test` replays.
test-envoy-gateway: debug
	@scripts/install-tools envoy-gateway envoy kubernetes helm registry
	cargo test --locked --workspace --test istio --no-run
	scripts/isolated cargo test --frozen --workspace --test istio -- --nocapture envoy_gateway::

# Ten minutes for each target, or FUZZ_SECONDS. ONLY chooses targets.
fuzz:
	@scripts/install-tools rust
	scripts/fuzz $(ONLY)

soak: debug
	@scripts/install-tools envoy valkey
	cargo bench --locked --workspace --profile dev --bench soak

dist: build
	@scripts/install-tools envoy
	@scripts/dist $(RELEASE)

lint:
	@scripts/install-tools rust shellcheck selene cargo-deny python-clients provider
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test istio --features postern-fuzz/guided -- -D warnings
	cargo clippy --locked $(WASM) --all-targets --all-features --package postern-shared --package postern-filter -- -D warnings
	cargo deny --locked check licenses bans
	shellcheck .ci/run scripts/* examples/*/*.sh
	cd controller/hub/src/valkey && selene .
	cd tests/clients && $(PYTHON) -m ruff format --no-cache --check && $(PYTHON) -m ruff check --no-cache
	cd tests/clients && $(PYTHON) -m mypy --cache-dir $(CURDIR)/.tools/mypy .
	cd examples/provider && npm run --silent lint

# What is generated in deploy/. A test fails if it is out of date.
manifests: debug
	@scripts/install-tools helm
	$(POSTERN) crds > deploy/chart/crds/postern.yaml
	helm template postern deploy/chart --namespace postern-system > deploy/postern.yaml

# docs/reference/, from the CRDs, the chart's values and --help. A test fails if it is out of date.
reference: debug
	UPDATE_GOLDEN=1 cargo test --locked --workspace --test files reference::

# ONLY chooses among the benchmark's groups.
bench:
	@scripts/install-tools rust envoy openssl
	cargo build --locked --release --workspace
	cargo build --locked $(WASM) --profile module --package postern-filter --examples
	POSTERN_BIN=$(RELEASE) EXAMPLE_MODULES=$(dir $(RELEASE))../wasm32-unknown-unknown/module/examples \
		cargo bench --locked --workspace --bench proxy -- $(ONLY)

# It fails if an ordinary request takes more instructions than its budget.
bench-engine:
	@scripts/install-tools rust valgrind
	cargo bench --locked --package postern-filter --bench engine

bench-controller: build
	@scripts/install-tools kubernetes helm
	POSTERN_BIN=$(RELEASE) cargo bench --locked --workspace --profile dev --bench controller

bench-keys:
	@scripts/install-tools rust envoy kubernetes helm
	cargo build --locked --release --workspace
	POSTERN_BIN=$(RELEASE) cargo bench --locked --workspace --bench proxy -- many-keys

bench-hub:
	@scripts/install-tools rust valkey
	cargo build --locked --release --workspace
	cargo bench --locked --package postern-filter --bench hub
	POSTERN_BIN=$(RELEASE) cargo bench --locked --workspace --profile dev --bench hub_cost

bench-limits:
	@scripts/install-tools rust envoy valkey
	cargo build --locked --release --workspace
	POSTERN_BIN=$(RELEASE) cargo bench --locked --workspace --bench light_users

# The clients are optimised too, since they share the cores with Envoy, and their own delay would count as latency.
bench-neighbour:
	@scripts/install-tools rust envoy
	cargo build --locked --release --workspace
	POSTERN_BIN=$(RELEASE) cargo bench --locked --workspace --bench neighbour
