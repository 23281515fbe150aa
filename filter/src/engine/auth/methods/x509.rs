//! Client certificates that come in a header.
//!
//! A certificate is public, so sending one proves nothing. It counts only if it is the one that the connection
//! was made with, or if the Gateway says that a proxy in front overwrites the header.

mod algorithms;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use postern_shared::config::{Authority, CertificateSource, Config};
use postern_shared::expr::{Attribute, Expression, ParseError, Source, Value};
use rsa::pkcs8::der::asn1::AnyRef;
use rsa::pkcs8::der::{Decode as _, SliceReader};
use rustls_pki_types::{CertificateDer, UnixTime};
use sha2::{Digest, Sha256};
use webpki::{EndEntityCert, KeyUsage, anchor_from_trusted_cert};

use crate::engine::auth::credential::{MAX_BYTES, only};
use crate::engine::auth::failure::{Failure, Unidentified};
use crate::engine::cache::Cache;
use crate::engine::context::EvalContext;
use crate::engine::host::Property;
use crate::engine::parser::Parser;
use crate::engine::path::percent_decode;

/// A certificate is verified again after this, so it outlives its expiry by no more.
const VERIFIED_LASTS_MS: u64 = 60_000;
const MALFORMED: Failure = Failure::Invalid("the certificate is malformed");
/// The last byte of each name's OID, which starts with 2.5.4.
const SINGLE_NAMES: [(u8, &str); 2] = [(3, "CommonName"), (5, "SerialNumber")];
const LISTED_NAMES: [(u8, &str); 7] = [
    (6, "Country"),
    (7, "Locality"),
    (8, "Province"),
    (9, "StreetAddress"),
    (10, "Organization"),
    (11, "OrganizationalUnit"),
    (17, "PostalCode"),
];

/// What one rule accepts.
pub(in crate::engine::auth) struct Trust {
    place: Place,
    is_vouched_for: bool,
    authorities: Vec<(CertificateDer<'static>, (u64, u64))>,
    /// Has been fed the authorities, so that what one rule has verified counts for no other.
    identity: Sha256,
}

enum Place {
    Xfcc(String),
    ClientCert(String),
    Expression(Expression),
}

/// The subjects of those that have been verified, and when.
#[derive(Clone, Default)]
pub(super) struct Certificates(Rc<RefCell<Verified>>);

type Verified = Cache<[u8; 32], (Value, u64)>;

impl Trust {
    pub(super) fn load(
        source: CertificateSource,
        authorities: &[Authority],
        config: &Config,
        parser: &mut Parser,
    ) -> Result<Self, ParseError> {
        let is_trusted =
            |name: &str| config.trusted_certificate_headers.iter().any(|trusted| trusted == name);
        let (is_vouched_for, place) = match source {
            CertificateSource::Xfcc(name) => (is_trusted(&name), Place::Xfcc(name)),
            CertificateSource::ClientCert(name) => (is_trusted(&name), Place::ClientCert(name)),
            CertificateSource::Expression(text) => {
                let first_read = parser.reads().len();
                let expression = parser.expression(&Source::Cel(text))?;
                let mut reads = parser.reads().iter().skip(first_read);
                (
                    reads.all(|read| matches!(&read.attribute, Attribute::Header(name) if is_trusted(name))),
                    Place::Expression(expression),
                )
            }
        };
        Ok(Self {
            place,
            is_vouched_for,
            authorities: authorities
                .iter()
                .filter_map(|authority| Some((STANDARD.decode(&authority.der).ok()?.into(), authority.valid)))
                .collect(),
            identity: authorities.iter().fold(Sha256::new(), |digest, authority| {
                digest.chain_update(&authority.der).chain_update(" ")
            }),
        })
    }

    /// Each certificate that the request names, the client's first.
    fn presented(&self, eval: &EvalContext<'_>) -> Result<Vec<Vec<u8>>, Failure> {
        let header = |name| {
            let bytes = only(eval.context.request.values(name))?;
            str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_BYTES).ok_or(MALFORMED)
        };
        let certificates = match &self.place {
            Place::Xfcc(name) => xfcc_certificates(header(name)?).map(from_pem).collect(),
            Place::ClientCert(name) => from_base64(header(name)?.trim_matches(':')).map(|der| vec![der]),
            Place::Expression(expression) => {
                let value = expression.evaluate(eval).map_err(|_| Failure::Absent)?;
                from_pem(value.as_str().ok_or(Failure::Absent)?).map(|der| vec![der])
            }
        };
        certificates.ok_or(MALFORMED)
    }

    fn subject(&self, der: &[u8], now: u64) -> Result<Value, Failure> {
        let der = CertificateDer::from(der);
        let leaf = EndEntityCert::try_from(&der)
            .map_err(|_| Failure::Invalid("the certificate is malformed, or older than X.509 v3"))?;
        let current = self.authorities.iter().filter(|(_, (from, until))| (*from..=*until).contains(&now));
        let anchors: Vec<_> = current.filter_map(|(der, _)| anchor_from_trusted_cert(der).ok()).collect();
        let time = UnixTime::since_unix_epoch(Duration::from_secs(now));
        match leaf.verify_for_usage(
            &algorithms::ALL,
            &anchors,
            &[],
            time,
            KeyUsage::client_auth(),
            None,
            None,
        ) {
            Ok(_) => Ok(named(leaf.subject())),
            Err(webpki::Error::CertExpired { .. } | webpki::Error::CertNotValidYet { .. }) => {
                Err(Failure::Invalid("the certificate has expired, or is not valid yet"))
            }
            Err(webpki::Error::UnknownIssuer) => {
                Err(Failure::Invalid("the certificate is not from a trusted authority"))
            }
            Err(_) => Err(Failure::Invalid("the certificate is not valid for a client")),
        }
    }
}

impl Certificates {
    pub(super) fn verify(&self, trust: &Trust, eval: &EvalContext<'_>) -> Result<Value, Unidentified> {
        let presented = trust.presented(eval)?;
        let first = presented.first().ok_or(Failure::Absent)?;
        let of_connection = || {
            let digest = eval.context.text(Property::PeerDigest)?;
            presented.last().filter(|der| hex::encode(Sha256::digest(der)) == digest)
        };
        let der = if trust.is_vouched_for { Some(first) } else { of_connection() };
        let der = der.ok_or(Failure::Invalid(
            "the certificate is not the connection's, and its header is not trusted",
        ))?;
        let (key, now_ms, mut cache) = (
            trust.identity.clone().chain_update(der).finalize().into(),
            eval.context.now_ms(),
            self.0.borrow_mut(),
        );
        let owner = eval.context.owner();
        let known = cache.find(owner, key, |(subject, since_ms)| {
            (now_ms.abs_diff(*since_ms) < VERIFIED_LASTS_MS).then(|| subject.clone())
        });
        if let Some(subject) = known {
            return Ok(subject);
        }
        eval.context.begin_verification()?;
        let subject = trust.subject(der, now_ms / 1000)?;
        cache.insert(owner, key, (subject.clone(), now_ms), der.len());
        Ok(subject)
    }
}

/// The value of each `Cert`. A quoted `Subject` is the client's to choose, so what is inside one is not a field.
fn xfcc_certificates(header: &str) -> impl Iterator<Item = &str> {
    let (mut quoted, mut escaped) = (false, false);
    let fields = header.split(move |c| {
        quoted ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        !quoted && (c == ';' || c == ',')
    });
    fields.filter_map(|field| {
        field
            .trim()
            .split_once('=')
            .filter(|(key, _)| key.eq_ignore_ascii_case("cert"))
            .map(|(_, value)| value)
    })
}

/// The first certificate in URL-encoded PEM.
fn from_pem(encoded: &str) -> Option<Vec<u8>> {
    let pem = percent_decode(encoded);
    from_base64(pem.split_once("CERTIFICATE-----")?.1.split_once("-----END")?.0)
}

fn from_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD
        .decode(text.bytes().filter(|byte| !byte.is_ascii_whitespace() && *byte != b'=').collect::<Vec<_>>())
        .ok()
}

/// The contents of each of the DER values that `bytes` is a row of.
fn contents(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut reader = SliceReader::new(bytes).ok();
    std::iter::from_fn(move || Some(AnyRef::decode(reader.as_mut()?).ok()?.value()))
}

/// A subject, with the field names that Go gives it, as Kuadrant's policies expect.
fn named(subject: &[u8]) -> Value {
    let attributes = contents(subject).flat_map(contents).filter_map(|attribute| {
        let mut parts = contents(attribute);
        let [0x55, 4, number] = parts.next()? else { return None };
        Some((*number, Value::from(str::from_utf8(parts.next()?).ok()?)))
    });
    let attributes: Vec<_> = attributes.collect();
    let values = |wanted: u8| {
        attributes.iter().filter(move |(number, _)| *number == wanted).map(|(_, value)| value.clone())
    };
    let single = SINGLE_NAMES
        .map(|(number, name)| (Rc::from(name), values(number).next_back().unwrap_or_else(|| "".into())));
    Value::map(
        single
            .into_iter()
            .chain(LISTED_NAMES.map(|(number, name)| (name.into(), Value::List(values(number).collect())))),
    )
}
