//! A TLSPolicy's settings, and what Postern reads of cert-manager's objects.

use postern_api::decode::Input;
use postern_api::kinds::{self, Kind};
use postern_api::spec::TlsBody;
use postern_api::{Field, Problem};
use regex_lite::Regex;
use serde_json::{Value as Json, json};

use super::Body;

const DEFAULT_USAGES: [&str; 2] = ["digital signature", "key encipherment"];
/// A duration as Go writes it. cert-manager's CRD takes any text, and its controller fails on the rest.
const DURATION: &str = r"^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$";

#[derive(Debug, PartialEq)]
pub struct Tls {
    /// A Certificate's `spec`, less its Secret and its names.
    pub certificate: Json,
    /// The issuer's kind and name. It is absent for an external issuer, which Postern does not read.
    pub issuer: Option<(&'static Kind, String)>,
}

/// An Issuer, a ClusterIssuer or a Certificate.
#[derive(Debug, PartialEq)]
pub struct CertManagerObject {
    /// The Secret that a Certificate is kept in.
    pub secret: Option<String>,
    /// The status and the message of its condition Ready, if it has that yet.
    pub ready: Option<(bool, String)>,
}

fn drop_nulls(json: &mut Json) {
    if let Json::Object(fields) = json {
        fields.retain(|_, value| !value.is_null() && value != "");
        fields.values_mut().for_each(drop_nulls);
    }
}

pub(super) fn lower(mut body: TlsBody) -> Result<Tls, Problem> {
    let (spec, pattern) = (Field::of("spec"), Regex::new(DURATION).expect("the pattern is valid"));
    for (key, stated) in [("duration", &body.duration), ("renewBefore", &body.renew_before)] {
        if let Some(text) = stated.as_ref().filter(|text| !pattern.is_match(text)) {
            return Err(spec
                .key(key)
                .invalid(format!("`{text}` is not a duration"))
                .hint("write it in hours, such as 2160h"));
        }
    }
    let (reference, field) = (&body.issuer_ref, spec.key("issuerRef"));
    if reference.name.is_empty() {
        return Err(field.key("name").invalid("the name is empty"));
    }
    let is_cert_managers =
        ["", kinds::ISSUER.group].contains(&reference.group.as_deref().unwrap_or_default());
    let kind = match reference.kind.as_deref().unwrap_or_default() {
        _ if !is_cert_managers => None,
        "" | "Issuer" => Some(&kinds::ISSUER),
        "ClusterIssuer" => Some(&kinds::CLUSTER_ISSUER),
        other => {
            return Err(field
                .key("kind")
                .invalid(format!("cert-manager has no {other}"))
                .hint("expected one of: Issuer, ClusterIssuer"));
        }
    };
    let issuer = kind.map(|kind| (kind, reference.name.clone()));
    body.usages.get_or_insert_with(|| DEFAULT_USAGES.map(str::to_owned).into());
    let mut certificate = json!(body);
    drop_nulls(&mut certificate);
    Ok(Tls { certificate, issuer })
}

pub(super) fn read_object(input: &Input<'_>, _: &mut Vec<Problem>) -> Result<Body, Problem> {
    let mut conditions = input.json["status"]["conditions"].as_array().into_iter().flatten();
    let ready = conditions.find(|condition| condition["type"] == "Ready");
    Ok(Body::CertManager(CertManagerObject {
        secret: input.json["spec"]["secretName"].as_str().map(str::to_owned),
        ready: ready
            .map(|it| (it["status"] == "True", it["message"].as_str().unwrap_or_default().to_owned())),
    }))
}
