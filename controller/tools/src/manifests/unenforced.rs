//! Says of other projects' policies that Postern does not enforce them, so that none is passed over in silence.

use postern_api::kinds::{self, Kind};
use postern_api::{Field, Problem};
use serde_json::Value as Json;

pub(super) fn notice(document: &Json) -> Option<Problem> {
    let (api_version, kind) = (document["apiVersion"].as_str()?, document["kind"].as_str()?);
    let (group, _) = api_version.split_once('/')?;
    let name = document["metadata"]["name"].as_str().unwrap_or_default();
    let enforcer = match group {
        "security.istio.io" => "Istio",
        "gateway.envoyproxy.io" if kind.ends_with("Policy") => "Envoy Gateway",
        _ if group == kinds::KUADRANT || group.ends_with(".kuadrant.io") => {
            let problem = Field::of("kind").warning(format!("Postern does not enforce the {kind} {name}"));
            return matches!(Kind::find(api_version, kind), Ok(None)).then(|| problem.hint(remedy(kind)));
        }
        _ => return None,
    };
    Some(Field::of("kind").note(format!(
        "the {kind} {name} is {enforcer}'s to enforce; `explain`, `test` and `run` do not apply it"
    )))
}

fn remedy(kind: &str) -> &'static str {
    match kind {
        "AuthConfig" => "it protects nothing here; write its rules in an AuthPolicy",
        "DNSRecord" => "write a DNSPolicy for the Gateway, or a DNSEndpoint of external-dns's",
        _ => "it has an effect only while Kuadrant's own operators run",
    }
}
