//! An Envoy for one case. All have the same listener and routes, which answer by themselves; only the filters differ.

use postern_tests::{Folder, Hub, PlainEnvoy, free_port, postern};
use serde_json::{Value as Json, json};

use crate::load::{Case, Client};

const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";

pub(crate) struct Gateway {
    pub(crate) bootstrap: Json,
    port: u16,
    workers: u16,
    hub: Option<Hub>,
}

pub(crate) fn typed(name: &str, mut fields: Json) -> Json {
    fields["@type"] = json!(format!("type.googleapis.com/{name}"));
    fields
}

/// `kind` is the type's name below `envoy.extensions.filters.http`.
pub(crate) fn filter(kind: &str, fields: Json) -> Json {
    let name = format!("envoy.filters.http.{}", kind.split('.').next().unwrap());
    json!({"name": name, "typed_config": typed(&format!("envoy.extensions.filters.http.{kind}"), fields)})
}

impl Gateway {
    /// With Postern's filter, as `postern compile` configures it.
    pub(crate) fn of(manifests: &str, hub: Option<Hub>) -> Self {
        let (folder, port) = (Folder::with(&[("all.yaml", manifests)]), free_port());
        let hub_flags = hub
            .iter()
            .flat_map(|hub| [format!("--hub={}", hub.url), format!("--secret-file={}", hub.secret_file())]);
        let flags: Vec<String> = hub_flags.chain([format!("--port={port}")]).collect();
        let arguments = ["compile", "-o", "envoy", "-f", folder.path()]
            .into_iter()
            .chain(flags.iter().map(String::as_str));
        let mut gateway =
            Self { bootstrap: postern(&arguments.collect::<Vec<_>>()).json(), port, workers: 1, hub };
        gateway.bootstrap["static_resources"]["clusters"]
            .as_array_mut()
            .unwrap()
            .retain(|cluster| cluster["name"] == "postern-hub");
        gateway.filters().retain(|filter| filter["name"] != "envoy.filters.http.cors");
        for route in gateway.routes() {
            *route =
                json!({"name": route["name"], "match": route["match"], "direct_response": {"status": 200}});
        }
        if let Some(token) = gateway.hub.as_ref().map(|hub| hub.token("infra/gw")) {
            gateway.plugin()["vm_config"]["environment_variables"] =
                json!({"key_values": {"POSTERN_HUB_TOKEN": token}});
        }
        gateway
    }

    pub(crate) fn filters(&mut self) -> &mut Vec<Json> {
        self.bootstrap.pointer_mut(MANAGER).unwrap()["http_filters"].as_array_mut().unwrap()
    }

    pub(crate) fn plugin(&mut self) -> &mut Json {
        &mut self.filters()[0]["typed_config"]["config"]
    }

    pub(crate) fn routes(&mut self) -> impl Iterator<Item = &mut Json> {
        let hosts = self.bootstrap.pointer_mut(MANAGER).unwrap()["route_config"]["virtual_hosts"]
            .as_array_mut()
            .unwrap();
        hosts.iter_mut().flat_map(|host| host["routes"].as_array_mut().unwrap())
    }

    /// With these in place of Postern's.
    pub(crate) fn with_filters(mut self, filters: impl IntoIterator<Item = Json>) -> Self {
        self.filters().splice(..1, filters);
        self
    }

    /// Each gets as many connections.
    pub(crate) fn with_workers(mut self, workers: u16) -> Self {
        self.bootstrap["static_resources"]["listeners"][0]["connection_balance_config"] =
            json!({"exact_balance": {}});
        Self { workers, ..self }
    }

    pub(crate) fn start(self, name: &'static str, clients: &[Client]) -> Case {
        let envoy = PlainEnvoy::with_workers(self.bootstrap, self.workers);
        Case {
            name,
            port: self.port,
            clients: clients.to_vec(),
            status: 200,
            process_ids: self.hub.iter().map(|hub| hub.process.id()).chain([envoy.process.id()]).collect(),
            servers: vec![Box::new(envoy), Box::new(self.hub)],
        }
    }
}
