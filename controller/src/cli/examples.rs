//! The examples at the end of each command's help.

pub(super) const POSTERN: &str = "Examples:
  postern init
  postern run -f manifests
  postern help explain";

pub(super) const INIT: &str = "Examples:
  postern init
  postern init shop";

pub(super) const CHECK: &str = "Examples:
  postern check -f manifests
  postern check --strict -o json -f gateway.yaml -f policies.yaml";

pub(super) const COMPILE: &str = "Examples:
  postern compile -f manifests --image registry.example.com/postern-filter:0.1.0
  postern compile -f manifests -o envoy --port 8080";

pub(super) const EXPLAIN: &str = "Examples:
  postern explain -f manifests http://shop.example.com/orders
  postern explain -X POST -H 'authorization: Bearer my-key' http://shop.example.com/orders
  postern explain --as acme --at 14:02 http://shop.example.com/orders";

pub(super) const TEST: &str = "Examples:
  postern test -f manifests suite.yaml
  postern test -f manifests --junit results.xml suites";

pub(super) const DIFF: &str = "Examples:
  postern diff old-manifests manifests
  postern diff --fail-on-lost-limit -o json old-manifests manifests";

pub(super) const TOPOLOGY: &str = "Examples:
  postern topology -f manifests
  postern topology";

pub(super) const RUN: &str = "Examples:
  postern run -f manifests
  postern run -f manifests --upstream shop/orders=http://127.0.0.1:3000 --admin-port 9901";

pub(super) const CONTROLLER: &str = "Examples:
  postern controller --image registry.example.com/postern-filter:0.1.0 --namespace postern-system";

pub(super) const DOCTOR: &str = "Examples:
  postern doctor
  postern doctor --namespace shop --strict -o json";

pub(super) const HUB: &str = "Examples:
  postern hub --secret-file hub-secret --store redis://127.0.0.1:6379
  postern hub --secret-file hub-secret --print-token shop/public";

pub(super) const KEYS: &str = "Examples:
  postern keys issue acme -n shop --set-label app=orders --label plan=pro
  postern keys list -f manifests -o json
  postern keys rotate acme -n shop --grace 24h
  postern keys revoke acme -n shop
  postern keys import customers.csv -f manifests/keys.yaml";

pub(super) const LIMITS: &str = "Examples:
  postern limits --gateway shop/public --secret-file hub-secret --top 5
  postern limits --gateway shop/public --secret-file hub-secret --search acme";

pub(super) const USAGE: &str = "Examples:
  postern usage --gateway shop/public --secret-file hub-secret
  postern usage --gateway shop/public --secret-file hub-secret --month 2026-03 --by subject,plan -o csv
  postern usage --gateway shop/public --secret-file hub-secret --day today --by model --subject acme";

pub(super) const UI: &str = "Examples:
  postern ui -f manifests
  postern ui --port 8091";

pub(super) const TENANTS: &str = "Examples:
  postern tenants -f manifests
  postern tenants -o json";

pub(super) const MIGRATE: &str = "Examples:
  postern migrate -f kuadrant-policies > policies.yaml
  postern migrate --from istio --from envoy-gateway --dry-run-policies -f manifests > beside.yaml";

pub(super) const COMPLETIONS: &str = "Examples:
  postern completions bash > postern.bash";

pub(super) const CRDS: &str = "Examples:
  postern crds | kubectl apply --server-side -f -";

pub(super) const SCHEMA: &str = "Examples:
  postern schema > postern.schema.json
  postern schema suite > suite.schema.json";

pub(super) const IMAGE: &str = "Examples:
  postern image build -o filter-image
  postern image push registry.example.com/postern-filter:0.1.0";

pub(super) const MODULE: &str = "Examples:
  postern module -o postern.wasm";
