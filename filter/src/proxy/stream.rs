//! One request's state between Envoy's callbacks, and how a decision on it is carried out.

use std::cell::{Cell, RefCell};

use proxy_wasm::hostcalls;

use super::abi;
use super::envoy::Envoy;
use super::report::{self, ActiveConfig};
use crate::engine::{
    Decision, Outcome, Permits, Quota, Refusal, ReplyCharges, Request, Ticket, UsageTracker, Wait,
};

/// The part of a stream that the root needs while the request waits.
pub(super) struct StreamState {
    id: u32,
    pub(super) quota: Cell<Option<Quota>>,
    pub(super) listed_quotas: RefCell<Vec<(String, String)>>,
    pub(super) reply_charges: RefCell<ReplyCharges>,
    pub(super) permits: RefCell<Permits>,
    pub(super) meter: RefCell<Option<Box<UsageTracker>>>,
    /// This is present while the request is paused.
    pub(super) ticket: Cell<Option<Ticket>>,
}

pub(super) enum Progress {
    Passes,
    Refused,
    Waits(Wait),
}

pub(super) fn closed(reason: &'static str) -> Decision<'static> {
    Decision { refusal: Some(Refusal::new(Outcome::Closed, reason)), ..Decision::default() }
}

impl StreamState {
    pub(super) fn new(id: u32) -> Self {
        Self {
            id,
            quota: Cell::new(None),
            listed_quotas: RefCell::default(),
            reply_charges: RefCell::default(),
            permits: RefCell::default(),
            meter: RefCell::new(None),
            ticket: Cell::new(None),
        }
    }

    /// Whether its response or its end needs more than the headers of the tightest quota.
    pub(super) fn awaits_response(&self) -> bool {
        self.meter.borrow().is_some()
            || !self.listed_quotas.borrow().is_empty()
            || !self.reply_charges.borrow().is_empty()
            || !self.permits.borrow().is_empty()
    }

    /// Decides a waiting request again, from the root. Returns its next wait, if it has one.
    pub(super) fn resume(&self, active: ActiveConfig<'_>, wait: &Wait, may_wait: bool) -> Option<Wait> {
        hostcalls::set_effective_context(self.id).ok()?;
        let serialized = abi::request_headers();
        let mut headers = abi::Headers::new();
        let progress = match abi::parse_headers(&serialized, &mut headers) {
            Some(()) => {
                let request = Request::borrowing(&headers);
                let decision = active.engine.decide_again(&request, &Envoy, wait);
                self.carry_out(active, &request, decision, &|_| may_wait)
            }
            None => self.apply(Some(active), closed("the request's headers could not be read"), false),
        };
        match progress {
            Progress::Waits(wait) => return Some(wait),
            Progress::Passes => abi::resume_request(),
            Progress::Refused => {}
        }
        self.ticket.set(None);
        None
    }

    pub(super) fn carry_out(
        &self,
        active: ActiveConfig<'_>,
        request: &Request<'_>,
        mut decision: Decision<'_>,
        may_wait: &dyn Fn(&Wait) -> bool,
    ) -> Progress {
        match decision.wait.take().filter(may_wait) {
            Some(wait) => Progress::Waits(wait),
            None => {
                let is_grpc = decision.refusal.is_some() && request.is_grpc();
                self.apply(Some(active), decision, is_grpc)
            }
        }
    }

    pub(super) fn apply(
        &self,
        active: Option<ActiveConfig<'_>>,
        decision: Decision<'_>,
        is_grpc: bool,
    ) -> Progress {
        report::decision(active, &decision);
        self.quota.set(decision.quota);
        self.listed_quotas.replace(decision.listed_quotas);
        self.reply_charges.replace(decision.reply_charges);
        self.permits.replace(decision.permits);
        let refusal = match decision.refusal {
            None if decision.unrouted => {
                // Envoy would answer the same, unless a later filter had it pick a route that nothing has judged.
                abi::send_reply(404, "route_not_found", &[], "", Outcome::NoRoute.grpc_status());
                return Progress::Refused;
            }
            None if abi::edit_request_headers(&decision.edits) => {
                self.meter.replace(decision.meter);
                return Progress::Passes;
            }
            None => Refusal::new(Outcome::Closed, "the policy's headers could not be set"),
            Some(refusal) => refusal,
        };
        send_refusal(&refusal, is_grpc);
        Progress::Refused
    }
}

#[inline(never)]
fn send_refusal(refusal: &Refusal<'_>, is_grpc: bool) {
    let stated = refusal.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let headers: Vec<_> = stated.chain([(Refusal::REASON_HEADER, &*refusal.reason)]).collect();
    // For gRPC, Envoy sends the body as `grpc-message`.
    let body = if is_grpc {
        refusal.reason.to_string()
    } else {
        refusal.body.clone().unwrap_or_else(|| format!("{}\n", refusal.reason))
    };
    let details = format!("postern_{}", refusal.outcome.name());
    abi::send_reply(refusal.status, &details, &headers, &body, refusal.outcome.grpc_status());
}
