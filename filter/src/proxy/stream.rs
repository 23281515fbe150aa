//! One request's state between Envoy's callbacks, and how a decision on it is carried out.

mod body;
mod response;

pub(super) use body::HeldStreams;
pub(super) use response::set_quota_headers;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use proxy_wasm::hostcalls;

use super::envoy::Envoy;
use super::report::{self, ActiveConfig};
use super::request_body::{RequestBody, Stage};
use super::stats_buffer::StatsBuffer;
use super::{abi, header_map};
use crate::engine::{
    Decision, Engine, Host, KeptRequest, Outcome, PausedRequests, Permits, Quota, Refusal, ReplyCharges,
    ReplyEditor, Request, Ticket, UsageTracker, Wait,
};

pub(super) const UNREADABLE_HEADERS: &str = "the request's headers could not be read";
pub(super) const UNSET_HEADERS: &str = "the policy's headers could not be set";

/// What a stream needs of the config that decides it.
#[derive(Clone, Copy)]
pub(super) struct Enforcing<'a> {
    pub(super) engine: &'a Engine,
    pub(super) stats_buffer: &'a RefCell<StatsBuffer>,
    pub(super) paused: &'a RefCell<PausedRequests<Rc<StreamState>>>,
    pub(super) held: &'a RefCell<HeldStreams>,
}

impl<'a> Enforcing<'a> {
    pub(super) fn active(self) -> ActiveConfig<'a> {
        ActiveConfig { engine: self.engine, stats_buffer: self.stats_buffer }
    }

    pub(super) fn pause(self, stream: &Rc<StreamState>, wait: Wait) {
        self.stats_buffer.borrow_mut().add_paused();
        stream.ticket.set(Some(self.paused.borrow_mut().pause(stream.clone(), wait, Envoy.now_ms())));
    }
}

/// The part of a stream that the root needs while the request waits.
#[derive(Default)]
pub(super) struct StreamState {
    pub(super) id: u32,
    /// More follows the request's headers.
    is_unfinished: bool,
    pub(super) quota: Cell<Option<Quota>>,
    pub(super) listed_quotas: RefCell<Vec<(String, String)>>,
    cookies: RefCell<Vec<(String, String)>>,
    callbacks: RefCell<Option<Box<KeptRequest>>>,
    pub(super) reply_charges: RefCell<ReplyCharges>,
    pub(super) permits: RefCell<Permits>,
    pub(super) meter: RefCell<Option<Box<UsageTracker>>>,
    pub(super) body: RefCell<Option<Box<RequestBody>>>,
    pub(super) reply_editor: RefCell<Option<Box<ReplyEditor>>>,
    /// This is present while a reply waits for the verdict, and says whether the reply ends with its headers.
    early_reply: Cell<Option<bool>>,
    /// This is present while the request is paused.
    pub(super) ticket: Cell<Option<Ticket>>,
}

pub(super) enum Progress {
    Passes,
    Refused,
    Waits(Wait),
    /// The verdict needs the body.
    ReadsBody {
        holds_headers: bool,
    },
}

pub(super) fn closed(reason: &'static str) -> Decision<'static> {
    Decision { refusal: Some(Refusal::new(Outcome::Closed, reason)), ..Decision::default() }
}

impl StreamState {
    pub(super) fn new(id: u32, is_unfinished: bool) -> Self {
        Self { id, is_unfinished, ..Self::default() }
    }

    /// Whether its body, its response or its end needs more than the headers of the tightest quota.
    pub(super) fn is_needed_later(&self) -> bool {
        self.meter.borrow().is_some()
            || self.body.borrow().is_some()
            || !self.listed_quotas.borrow().is_empty()
            || !self.cookies.borrow().is_empty()
            || self.callbacks.borrow().is_some()
            || !self.reply_charges.borrow().is_empty()
            || !self.permits.borrow().is_empty()
    }

    /// Decides a waiting request again, from the root. Returns its next wait, if it has one.
    pub(super) fn resume(
        self: &Rc<Self>,
        config: Enforcing<'_>,
        wait: &Wait,
        may_wait: bool,
    ) -> Option<Wait> {
        hostcalls::set_effective_context(self.id).ok()?;
        match self.decide(config, &|_| may_wait, |request| config.engine.decide_again(request, &Envoy, wait))
        {
            Progress::Waits(wait) => return Some(wait),
            Progress::Passes => {
                self.release_body(config);
                abi::resume_request();
            }
            // The engine asks for such a body before any other wait, since resuming would send the headers on.
            Progress::ReadsBody { holds_headers: true } => {
                self.apply(Some(config.active()), closed("the request's headers could not be held"), false);
            }
            Progress::ReadsBody { holds_headers: false } => {
                config.held.borrow_mut().watch(self);
                abi::resume_request();
            }
            Progress::Refused => {}
        }
        self.ticket.set(None);
        None
    }

    /// Takes a later decision, and carries it out.
    fn decide<'e>(
        &self,
        config: Enforcing<'e>,
        may_wait: &dyn Fn(&Wait) -> bool,
        decide: impl FnOnce(&Request<'_>) -> Decision<'e>,
    ) -> Progress {
        let serialized = self.headers_as_sent();
        let mut room = header_map::Room::new();
        let Some(headers) = header_map::parse(&serialized, &mut room) else {
            return self.apply(Some(config.active()), closed(UNREADABLE_HEADERS), false);
        };
        let request = Request::borrowing(headers).unfinished(self.is_unfinished);
        self.carry_out(config.active(), (&request, &serialized), decide(&request), may_wait)
    }

    fn headers_as_sent(&self) -> Vec<u8> {
        self.body.borrow().as_ref().map_or_else(abi::request_headers, |body| body.headers.clone())
    }

    /// The request comes with its serialized form.
    pub(super) fn carry_out(
        &self,
        active: ActiveConfig<'_>,
        (request, serialized): (&Request<'_>, &[u8]),
        mut decision: Decision<'_>,
        may_wait: &dyn Fn(&Wait) -> bool,
    ) -> Progress {
        if let Some(wait) = decision.wait.take().filter(may_wait) {
            return Progress::Waits(wait);
        }
        if (decision.body.is_some() || decision.usage_asker.is_some())
            && let Some(progress) = self.follow_body(serialized, &mut decision)
        {
            return progress;
        }
        let is_grpc = decision.refusal.is_some() && request.is_grpc();
        self.apply(Some(active), decision, is_grpc)
    }

    /// `None` if the decision is final.
    #[inline(never)]
    fn follow_body(&self, serialized: &[u8], decision: &mut Decision<'_>) -> Option<Progress> {
        let body = RequestBody::new(serialized, decision.body.take(), decision.usage_asker.take());
        let early_edits = body.reader.as_ref().and_then(|reader| reader.early_edits());
        if early_edits.is_some_and(|edits| !abi::edit_request_headers(edits)) {
            *decision = closed(UNSET_HEADERS);
            return None;
        }
        let progress = Progress::ReadsBody { holds_headers: early_edits.is_none() };
        let is_held = body.stage == Stage::Reading;
        self.body.replace(Some(Box::new(body)));
        is_held.then_some(progress)
    }

    pub(super) fn apply(
        &self,
        active: Option<ActiveConfig<'_>>,
        mut decision: Decision<'_>,
        is_grpc: bool,
    ) -> Progress {
        report::decision(active, &mut decision);
        self.cookies.replace(decision.cookies);
        self.callbacks.replace(decision.callbacks);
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
                self.reply_editor.replace(decision.reply_editor);
                return Progress::Passes;
            }
            None => Refusal::new(Outcome::Closed, UNSET_HEADERS),
            Some(refusal) => refusal,
        };
        self.drop_body();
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
