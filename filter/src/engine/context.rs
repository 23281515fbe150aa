//! One request while it is being decided.

mod body;
mod calls;
mod effort;
mod eval;

pub(super) use effort::VerificationError;
pub(super) use eval::EvalContext;

use std::cell::{Cell, OnceCell, RefCell};
use std::net::{IpAddr, SocketAddr};

use postern_shared::expr::Value;

use super::evidence::Evidence;
use super::fault::Fault;
use super::host::{EnvoyRoute, Fact, Host, Property};
use super::request::Request;
use super::signed_body::Signing;
use super::turns::Turns;
use super::verdict::{Outcome, Refusal, Step};
use super::wait::{BackgroundCheck, ResumeState, Wait};
use effort::Effort;

/// For all of a request's expressions together, so that no policy stalls a worker by having many.
const MAX_STEPS: usize = 1_000_000;
const BYTES_PER_STEP: usize = 16;

/// What the proxy makes of `X-Forwarded-For`.
#[derive(Clone, Copy)]
pub(super) enum Forwarding {
    /// It believes what this many proxies in front of it have appended.
    TrustedHops(u32),
    /// It takes the header's word for the client's address, as a waypoint does.
    Unchecked,
}

pub(super) struct RequestContext<'a> {
    pub(super) request: &'a Request<'a>,
    pub(super) host: &'a dyn Host,
    evidence: Evidence,
    forwarding: Forwarding,
    turns: &'a Turns,
    /// The tag of the route's tenant, once the request is bound.
    owner: Cell<u64>,
    has_waited: bool,
    /// It is present once the client has its response, or has left.
    pub(super) response_code: Option<u16>,
    /// The shortcut has tried the token of the plan's only rule, so that need not be done again.
    has_wrong_signature: bool,
    effort: Effort,
    now_ms: OnceCell<u64>,
    /// An expression has asked for something that is wrong with the request.
    fault: Cell<Option<Fault>>,
    /// How many conditions and values have had no result for want of the body.
    body_asks: Cell<u32>,
    has_dry_run_asked_for_body: Cell<bool>,
    awaits_signed_body: Cell<bool>,
    /// What the body must be read for, by enforced rules and dry runs.
    signings: RefCell<Vec<Signing>>,
    /// While this is present, the request is judged as if it called that tool.
    supposed_tool: RefCell<Option<Value>>,
    /// A policy has looked at more of the request than its credential.
    has_read_the_request: Cell<bool>,
    credential_lasts_until_ms: Cell<Option<u64>>,
    dry_run: Cell<bool>,
    /// The steps that enforced policies have taken, and those that dry runs have.
    spent: [Cell<usize>; 2],
    steps: Option<RefCell<Vec<Step>>>,
    pub(super) resume_state: RefCell<ResumeState>,
    /// These are queued once the request has its verdict.
    background_checks: RefCell<Vec<BackgroundCheck>>,
}

impl<'a> RequestContext<'a> {
    pub(super) fn new(
        request: &'a Request<'a>,
        host: &'a dyn Host,
        forwarding: Forwarding,
        turns: &'a Turns,
    ) -> Self {
        Self {
            request,
            host,
            evidence: Evidence::default(),
            forwarding,
            turns,
            owner: Cell::new(0),
            has_waited: false,
            response_code: None,
            has_wrong_signature: false,
            effort: Effort::default(),
            now_ms: OnceCell::new(),
            fault: Cell::new(None),
            body_asks: Cell::new(0),
            has_dry_run_asked_for_body: Cell::new(false),
            awaits_signed_body: Cell::new(false),
            signings: RefCell::default(),
            supposed_tool: RefCell::new(None),
            has_read_the_request: Cell::new(false),
            credential_lasts_until_ms: Cell::new(None),
            dry_run: Cell::new(false),
            spent: Default::default(),
            steps: None,
            resume_state: RefCell::default(),
            background_checks: RefCell::default(),
        }
    }

    pub(super) fn explained(self) -> Self {
        Self { steps: Some(RefCell::default()), ..self }
    }

    pub(super) fn is_explained(&self) -> bool {
        self.steps.is_some()
    }

    /// With a time that has just been read.
    pub(super) fn at(self, now_ms: u64) -> Self {
        Self { now_ms: now_ms.into(), ..self }
    }

    pub(super) fn after(self, wait: &Wait) -> Self {
        Self { has_waited: true, ..self.resumed(wait.resume_state.clone()) }
    }

    pub(super) fn resumed(self, resume_state: ResumeState) -> Self {
        Self { resume_state: RefCell::new(ResumeState { is_admitted: false, ..resume_state }), ..self }
    }

    pub(super) fn answered(self, status: u16) -> Self {
        Self { response_code: Some(status), ..self }
    }

    pub(super) fn with_wrong_signature(self, has_wrong_signature: bool) -> Self {
        Self { has_wrong_signature, ..self }
    }

    pub(super) fn has_wrong_signature(&self) -> bool {
        self.has_wrong_signature
    }

    pub(super) fn owner(&self) -> u64 {
        self.owner.get()
    }

    pub(super) fn set_owner(&self, tag: u64) {
        self.owner.set(tag);
    }

    pub(super) fn now_ms(&self) -> u64 {
        *self.now_ms.get_or_init(|| self.host.now_ms())
    }

    /// Call this before a policy's step looks at anything of the request but its credential.
    pub(super) fn mark_request_read(&self) {
        self.has_read_the_request.set(true);
    }

    pub(super) fn has_read_the_request(&self) -> bool {
        self.has_read_the_request.get()
    }

    /// Promises that under this config the credential names the same caller until then. `u64::MAX` is for ever.
    pub(super) fn set_credential_lasts_until_ms(&self, until_ms: u64) {
        self.credential_lasts_until_ms.set(Some(until_ms));
    }

    pub(super) fn credential_lasts_until_ms(&self) -> Option<u64> {
        self.credential_lasts_until_ms.get()
    }

    fn spent(&self) -> &Cell<usize> {
        let [enforced, dry_run] = &self.spent;
        if self.is_dry_run() { dry_run } else { enforced }
    }

    /// Pays for going through the request's headers once more. False if the steps have run out.
    pub(super) fn spend_on_headers(&self) -> bool {
        self.spent().update(|steps| steps.saturating_add(self.request.bytes() / BYTES_PER_STEP));
        self.spent().get() <= MAX_STEPS
    }

    /// Refuses the request if expressions have run out of steps, or have met a fault in it.
    pub(super) fn check_expressions(&self) -> Result<(), Refusal<'static>> {
        if self.spent().get() > MAX_STEPS {
            return Err(Refusal::new(Outcome::Closed, "the policies' expressions take too many steps"));
        }
        self.fault.take().map_or(Ok(()), |fault| Err(fault.refusal()))
    }

    /// Has the request refused at the end of the current step.
    pub(super) fn fail(&self, fault: Fault) {
        self.fault.set(self.fault.get().or(Some(fault)));
    }

    /// Runs `step` so that nothing it finds can refuse the request later.
    pub(super) fn as_dry_run<T>(&self, step: impl FnOnce() -> T) -> T {
        self.dry_run.set(true);
        let (asks, awaited_signed_body) = (self.body_asks.get(), self.awaits_signed_body.take());
        let result = step();
        let awaits_signed_body = self.awaits_signed_body.replace(awaited_signed_body);
        if self.body_asks.replace(asks) != asks || awaits_signed_body {
            self.has_dry_run_asked_for_body.set(true);
        }
        self.dry_run.set(false);
        self.fault.set(None);
        result
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run.get()
    }

    /// Records a step. `text` runs only when the request is being explained.
    #[inline(always)]
    pub(super) fn note(&self, stage: &'static str, text: impl FnOnce() -> String) {
        if let Some(steps) = &self.steps {
            self.add_step(steps, stage, text);
        }
    }

    #[cold]
    #[inline(never)]
    fn add_step(&self, steps: &RefCell<Vec<Step>>, stage: &'static str, text: impl FnOnce() -> String) {
        let step = Step { stage, text: text(), dry_run: self.dry_run.get() };
        steps.borrow_mut().push(step);
    }

    pub(super) fn into_steps(self) -> Vec<Step> {
        self.steps.map(RefCell::into_inner).unwrap_or_default()
    }

    pub(super) fn text(&self, property: Property) -> Option<String> {
        String::from_utf8(self.host.property(property)?).ok().filter(|text| !text.is_empty())
    }

    /// Saves asking the proxy a second time.
    pub(super) fn set_route(&self, route: EnvoyRoute) {
        self.evidence.set_route(route);
    }

    pub(super) fn route(&self) -> &EnvoyRoute {
        self.evidence.route(self.host)
    }

    pub(super) fn fact(&self, fact: Fact) -> Option<&[u8]> {
        self.evidence.get(fact, self.host)
    }

    pub(super) fn observations(&self) -> impl Iterator<Item = (Fact, Option<&[u8]>)> {
        self.evidence.observations()
    }

    pub(super) fn route_metadata(&self) -> Option<&str> {
        str::from_utf8(self.fact(Fact::RouteMetadata)?).ok()
    }

    pub(super) fn cluster(&self) -> Option<&str> {
        str::from_utf8(self.fact(Fact::Cluster)?).ok().filter(|name| !name.is_empty())
    }

    pub(super) fn port(&self) -> Option<u16> {
        u64::from_le_bytes(self.fact(Fact::Port)?.try_into().ok()?).try_into().ok()
    }

    pub(super) fn is_mtls(&self) -> bool {
        self.host.property(Property::Mtls).is_some_and(|value| value == [1])
    }

    /// An address that the client may have made up is no address.
    fn address(&self, property: Property) -> Option<String> {
        let may_be_forged = matches!(self.forwarding, Forwarding::Unchecked)
            && self.request.values("x-forwarded-for").next().is_some();
        if may_be_forged { None } else { self.text(property) }
    }

    fn source(&self) -> Option<SocketAddr> {
        let address = self.address(Property::SourceAddress)?;
        let source = address.parse().or_else(|_| address.parse().map(|ip| SocketAddr::new(ip, 0))).ok()?;
        // An address that Envoy took from `X-Forwarded-For` has no port.
        Some(match self.forwarding {
            Forwarding::TrustedHops(hops @ 1..) if source.port() != 0 => {
                self.forwarded_with_port(hops).unwrap_or(source)
            }
            _ => source,
        })
    }

    /// Some load balancers forward `address:port`, which Envoy cannot read, so it falls back to its peer.
    fn forwarded_with_port(&self, trusted_hops: u32) -> Option<SocketAddr> {
        let hops = self.request.header("x-forwarded-for")?;
        // The last entry is the one that Envoy has just appended.
        let entry = hops.rsplit(|byte| *byte == b',').nth(trusted_hops as usize)?;
        str::from_utf8(entry).ok()?.trim().parse().ok()
    }

    /// The other end of the connection; `None` if Envoy has put an address from a header in its place.
    pub(super) fn peer_ip(&self) -> Option<IpAddr> {
        let peer: SocketAddr = self.address(Property::PeerAddress)?.parse().ok()?;
        (peer.port() != 0).then(|| peer.ip().to_canonical())
    }

    pub(super) fn source_ip(&self) -> Option<IpAddr> {
        self.source().map(|source| source.ip().to_canonical())
    }
}
