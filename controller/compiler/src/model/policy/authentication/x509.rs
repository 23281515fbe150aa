//! `x509`: client certificates from CAs that Secrets hold.

use postern_api::spec::{CertificateSourceSpec, X509Spec};
use postern_api::{Field, Problem};
use postern_shared::config::CertificateSource;
use postern_shared::expr::{Scope, Source};

use super::secrets::{SecretQuery, secrets};
use crate::model::policy::credential::header_name;
use crate::model::policy::lowering::{Lowering, exactly_one, non_empty};

#[derive(Debug, PartialEq)]
pub struct X509 {
    pub authorities: SecretQuery,
    pub source: CertificateSource,
}

pub(super) fn lower(spec: &X509Spec, field: &Field, lowering: &mut Lowering<'_>) -> Result<X509, Problem> {
    Ok(X509 {
        authorities: secrets(&spec.selector, spec.all_namespaces, spec.kuadrant_namespace, field, lowering)?,
        source: certificate_source(&spec.source, &field.key("source"), lowering)?,
    })
}

fn certificate_source(
    spec: &CertificateSourceSpec,
    field: &Field,
    lowering: &mut Lowering<'_>,
) -> Result<CertificateSource, Problem> {
    match (non_empty(&spec.xfcc_header), non_empty(&spec.client_cert_header), non_empty(&spec.expression)) {
        (name, None, None) => {
            header_name(name.unwrap_or("x-forwarded-client-cert"), &field.key("xfccHeader"))
                .map(CertificateSource::Xfcc)
        }
        (None, Some(name), None) => {
            header_name(name, &field.key("clientCertHeader")).map(CertificateSource::ClientCert)
        }
        (None, None, Some(text)) => {
            lowering.source(Source::Cel(text.to_owned()), &field.key("expression"), Scope::Request)?;
            Ok(CertificateSource::Expression(text.to_owned()))
        }
        _ => Err(exactly_one(field, "xfccHeader, clientCertHeader, expression")),
    }
}
