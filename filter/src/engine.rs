//! The decisions, with no I/O: whatever is outside comes in through [`Host`].
//!
//! A module imports only from those in the rows below its own, or to its right:
//!
//! ```text
//! paused, Engine                          what the proxy calls
//! shortcut, pipeline, accounting, …       the order of the steps, the way past them, and what is counted
//! loaded, state                           a revision of the config, and a worker's state
//! body_plan, body_reader, usage_asker, …  what follows a request's body, or its reply's
//! memo                                    what the steps have concluded before
//! limit, hub, auth, isolation, router     the steps
//! secrets, external, tenants, context, …  what the steps share
//! step, plan, bucket, auth_context, …     plain data, and the `Host` trait
//! ```

mod accounting;
mod attribution;
mod auth;
mod auth_context;
mod body;
mod body_plan;
mod body_reader;
mod bucket;
mod buffers;
mod cache;
mod context;
mod cors;
mod decision;
mod evidence;
mod external;
mod fault;
mod host;
mod host_map;
mod hub;
mod in_flight;
mod isolation;
mod json;
mod kept_request;
mod key_fields;
mod key_table;
mod limit;
mod load;
mod loaded;
mod memo;
mod memory;
mod parser;
mod path;
mod paused;
mod pipeline;
mod plan;
mod pods;
mod policy_names;
mod protected_resource;
mod reply;
mod reply_editor;
mod request;
mod router;
mod secrets;
mod shards;
mod shares;
mod shortcut;
mod signed_body;
mod state;
mod step;
mod tenants;
#[cfg(test)]
mod tests;
mod turns;
mod usage_asker;
mod verdict;
mod wait;

pub use attribution::Attribution;
pub use auth::{api_key_digest, check_signing_key, salted_key_digest};
pub use body_reader::BodyReader;
pub use decision::Decision;
pub use host::{EnvoyRoute, Fact, Host, Property, Scratch, VersionedValue};
pub use hub::Call;
pub use kept_request::KeptRequest;
pub use key_table::key_table_fingerprint;
pub use limit::{Permits, ReplyCharges, UsageTracker};
pub use load::LoadError;
pub use memory::{CheckStub, MemoryHost};
pub use paused::{PausedRequests, Ticket};
pub use reply_editor::ReplyEditor;
pub use request::Request;
#[cfg(all(feature = "proxy", target_arch = "wasm32"))]
pub(crate) use request::are_equal;
pub use shortcut::{Miss, Pass};
pub use usage_asker::UsageAsker;
pub use verdict::{Outcome, Quota, Refusal, Step};
pub use wait::Wait;

// Programs that were written against earlier releases use these names.
#[doc(hidden)]
pub use self::{
    CheckStub as Oracle, PausedRequests as Lobby, UsageTracker as Meter, VersionedValue as Shared,
};

use postern_shared::config::{Config, Hub, Index, ResponsePart, Rule, VERSION};
use postern_shared::profile::ProxyProfile;
use postern_wire::{FromJson, Versioned};

use accounting::Accounting;
use context::RequestContext;
use hub::HubData;
use loaded::LoadedConfig;
use shortcut::Shortcut;
use state::WorkerState;

/// One revision of the config, and the state of the thread that it belongs to.
pub struct Engine {
    config: LoadedConfig,
    state: WorkerState,
}

impl Engine {
    /// Depends on `json` alone, so a config that loads on one worker loads on all.
    pub fn from_json(json: &[u8]) -> Result<Self, LoadError> {
        match Config::from_json(json) {
            Ok(config) => Self::new(config),
            // Another version's fields are expected to differ, and the versions say more than they do.
            Err(error) => Err(match Versioned::from_json(json) {
                Ok(Versioned { version }) if version != VERSION => LoadError::Version(version),
                _ => LoadError::Json(error),
            }),
        }
    }

    pub fn new(config: Config) -> Result<Self, LoadError> {
        if config.version != VERSION {
            return Err(LoadError::Version(config.version));
        }
        load::check_references(&config)?;
        Ok(Self { state: WorkerState::new(&config), config: LoadedConfig::new(config)? })
    }

    /// Takes over the caches, the leases and the queued calls of the config that this one replaces.
    pub fn inherit_state(&mut self, previous: &Self) {
        self.config.auth.key_sets_mut().keep_refetched(previous.config.auth.key_sets());
        self.config.auth.inherit_key_tables(&previous.config.auth);
        self.state.inherit(&previous.state, self.is_for_same_gateway(previous));
    }

    #[doc(hidden)]
    pub fn succeed(&mut self, previous: &Self) {
        self.inherit_state(previous);
    }

    /// Lets this thread take slices of busy buckets' quota, which saves it most reads and writes of shared memory.
    /// The caller must then call [`PausedRequests::poll`] every tenth of a second, and [`Self::hand_back_slices`]
    /// before it drops the engine.
    pub fn use_slices(&mut self) {
        self.state.slices.get_or_insert_with(limit::Slices::new);
    }

    pub fn hand_back_slices(&self, host: &dyn Host) {
        if let Some(slices) = &self.state.slices {
            slices.hand_back_all(self.state.limit_stores(), host);
        }
    }

    /// Gateways that share a proxy each have a config there.
    pub fn is_for_same_gateway(&self, other: &Self) -> bool {
        self.config.gateway == other.config.gateway
    }

    /// Decides a request, and charges its limits.
    pub fn decide(&self, request: &Request<'_>, host: &dyn Host) -> Decision<'_> {
        let mut pass = Pass::default();
        match self.shortcut(request, host, &mut pass) {
            Ok(()) => pass.into(),
            Err(miss) => self.decide_in_full(request, host, miss),
        }
    }

    /// The first half of [`Self::decide`]: it lets a request pass, and charges it, if that needs nothing worked out anew.
    #[inline(always)]
    pub fn shortcut(&self, request: &Request<'_>, host: &dyn Host, pass: &mut Pass) -> Result<(), Miss> {
        Shortcut { config: &self.config, state: &self.state, request, host }.take(pass)
    }

    /// The second half of [`Self::decide`].
    pub fn decide_in_full(&self, request: &Request<'_>, host: &dyn Host, miss: Miss) -> Decision<'_> {
        let context = self.context(request, host).with_wrong_signature(miss.has_wrong_signature);
        if let Some(route) = &miss.route {
            context.set_route(route.clone());
        }
        pipeline::decide(&self.config, &self.state, &context, Some(miss.recall()))
    }

    /// As [`Self::decide`], for a request whose wait is over.
    pub fn decide_again(&self, request: &Request<'_>, host: &dyn Host, wait: &Wait) -> Decision<'_> {
        pipeline::decide(&self.config, &self.state, &self.context(request, host).after(wait), None)
    }

    /// As [`Self::decide`], for a request whose reader wants no more. `request` has the headers as the client sent them.
    ///
    /// If the reader held nothing back, the request has passed, and the decision is only that of its dry runs.
    pub fn decide_with_body(
        &self,
        request: &Request<'_>,
        host: &dyn Host,
        reader: BodyReader,
    ) -> Decision<'_> {
        pipeline::decide(
            &self.config,
            &self.state,
            &self.context(request, host).resumed(reader.finish()),
            None,
        )
    }

    /// As [`Self::decide_with_body`], with an account of each step.
    pub fn explain_with_body(
        &self,
        request: &Request<'_>,
        host: &dyn Host,
        reader: BodyReader,
    ) -> (Decision<'_>, Vec<Step>) {
        let context = self.context(request, host).resumed(reader.finish()).explained();
        (pipeline::decide(&self.config, &self.state, &context, None), context.into_steps())
    }

    /// As [`Self::decide`], with an account of each step.
    pub fn explain(&self, request: &Request<'_>, host: &dyn Host) -> (Decision<'_>, Vec<Step>) {
        let context = self.context(request, host).explained();
        (pipeline::decide(&self.config, &self.state, &context, None), context.into_steps())
    }

    /// Makes the callbacks that need the response's status, which is 0 if there is no response. Returns how many were dropped.
    pub fn call_back(&self, kept: KeptRequest, host: &dyn Host, status: u16) -> u32 {
        let request = kept.request();
        let context = self.context(&request, host).resumed(kept.resume_state.clone()).answered(status);
        pipeline::call_back(&self.config, &self.state, &context, kept.bound)
    }

    /// As [`Self::call_back`], with an account of each.
    pub fn explain_callbacks(&self, kept: KeptRequest, host: &dyn Host, status: u16) -> Vec<Step> {
        let request = kept.request();
        let context =
            self.context(&request, host).resumed(kept.resume_state.clone()).answered(status).explained();
        pipeline::call_back(&self.config, &self.state, &context, kept.bound);
        context.into_steps()
    }

    /// Whether anything is to be done with a request that is simply allowed: [`Self::count`], or an access log.
    #[inline(always)]
    pub fn attributes_all(&self) -> bool {
        self.config.reports.attributes_all
    }

    pub fn logs_allowed(&self) -> bool {
        self.config.reports.logs_allowed
    }

    /// Counts a request for the hub's usage and metrics. Call this once, with its final decision.
    pub fn count(&self, decision: &mut Decision<'_>, host: &dyn Host) {
        if let Some(accounting) = self.accounting(host) {
            accounting.decision(decision, 1);
        }
    }

    /// As [`Self::count`], for the later decision of a dry run. Only its reply's tokens are counted.
    pub fn count_tokens(&self, decision: &mut Decision<'_>, host: &dyn Host) {
        if let Some(accounting) = self.accounting(host) {
            accounting.decision(decision, 0);
        }
    }

    pub fn count_pass(&self, pass: &Pass, host: &dyn Host) {
        if let Some(accounting) = self.accounting(host) {
            accounting.pass(pass.rule, pass.attribution().map(AsRef::as_ref));
        }
    }

    fn accounting<'a>(&'a self, host: &'a dyn Host) -> Option<Accounting<'a>> {
        Some(Accounting { config: &self.config, hub: self.state.hub.as_ref()?, host })
    }

    pub fn profile(&self) -> &'static dyn ProxyProfile {
        self.config.router.profile
    }

    /// The most of a response that the config needs to see.
    pub fn response_part(&self) -> ResponsePart {
        self.config.response_part
    }

    /// Whether some policy reads or edits requests' bodies.
    pub fn reads_request_bodies(&self) -> bool {
        self.config.reads_request_bodies()
    }

    /// For a proxy that cannot show requests' bodies. A route whose verdicts may need one is then closed.
    pub fn do_without_request_bodies(&mut self) {
        self.config.sees_request_bodies = false;
    }

    pub fn rule(&self, index: Index) -> Option<&Rule> {
        self.config.router.rule(index)
    }

    /// Each policy that a plan enforces, as `namespace/name`. Policies of different kinds may share a name.
    pub fn enforced_policies(&self, plan: Index) -> Vec<&str> {
        let checks = self.config.plan(Some(plan)).map(|plan| &plan.enforce);
        let layers = checks
            .into_iter()
            .flat_map(|checks| [&*checks.auth, &checks.isolation, &checks.limits])
            .flatten();
        let mut names: Vec<&str> = layers.map(|layer| &**self.config.policies.get(layer.0)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The name of the declared tenant that a rule belongs to.
    pub fn tenant(&self, rule: Index) -> Option<&str> {
        self.config.tenants.get(self.config.tenants.of_rule(rule).tenant).map(|tenant| tenant.name.as_str())
    }

    /// Since when, in seconds since 1970, the stalest set of signing keys has failed to refresh.
    pub fn keys_stale_since(&self) -> Option<u64> {
        self.config.auth.key_sets().keys_stale_since()
    }

    pub fn hub(&self) -> Option<&Hub> {
        self.state.hub.as_ref().map(|client| &client.settings)
    }

    /// Whether [`PausedRequests::poll`] has a call to make although no request waits.
    pub fn has_hub_work(&self) -> bool {
        self.state.hub.as_ref().is_some_and(|hub| hub.has_work() || self.state.in_flight.has_releases())
    }

    /// Whether a check with another service has had to wait for room since this was last asked.
    pub fn take_checks_were_delayed(&self) -> bool {
        self.state.hub.as_ref().is_some_and(hub::HubClient::take_checks_were_delayed)
    }

    pub fn is_hub_down(&self, host: &dyn Host) -> bool {
        self.state.hub.as_ref().is_some_and(|client| client.is_down(host))
    }

    /// Takes the body of a 200, or `None` for any failure. Returns the call if it is to be sent again.
    #[must_use]
    pub fn hub_replied(&self, host: &dyn Host, call: Call, body: Option<&[u8]>) -> Option<Call> {
        let again = self.state.hub.as_ref()?.replied(self.hub_data(), host, call, body);
        self.forget_what_is_outdated(host.now_ms());
        again
    }

    /// The memo must not outlive a key or a secret that the hub has taken back, or has not confirmed for too long.
    fn forget_what_is_outdated(&self, now_ms: u64) {
        self.state.auth_caches.secrets.forget_too_old(now_ms);
        let mut changes = self.state.auth_caches.secrets.changes();
        for table in self.config.auth.key_tables() {
            table.forget_if_too_old(now_ms);
            changes += table.changes();
        }
        self.state.memo.follow(changes);
    }

    fn context<'a>(&'a self, request: &'a Request<'a>, host: &'a dyn Host) -> RequestContext<'a> {
        RequestContext::new(request, host, self.config.forwarding, &self.state.turns)
    }

    fn hub_data(&self) -> HubData<'_> {
        HubData {
            key_sets: self.config.auth.key_sets(),
            answers: &self.state.auth_caches.answers,
            pods: &self.state.pods,
            key_tables: self.config.auth.key_tables(),
            secrets: &self.state.auth_caches.secrets,
            in_flight: &self.state.in_flight,
        }
    }
}

impl Permits {
    pub fn release(mut self, engine: &Engine, host: &dyn Host) {
        self.leave(engine.state.limit_stores(), host);
    }
}

impl ReplyCharges {
    /// Call this before the client has the response. `status` is 0 if the stream has ended with none.
    pub fn settle(self, engine: &Engine, host: &dyn Host, status: u16) {
        self.charge(engine.state.limit_stores(), host, status);
    }
}

impl UsageTracker {
    /// Usage is charged as soon as it is seen, and so before the client has it and can send another request.
    pub fn read_chunk(&mut self, engine: &Engine, host: &dyn Host, chunk: &[u8]) {
        self.charge_chunk(engine.state.limit_stores(), host, chunk);
    }

    /// `is_complete` is false if the client has left, or the stream was reset.
    pub fn finish(self, engine: &Engine, host: &dyn Host, is_complete: bool) {
        let spending = self.charge_rest(engine.state.limit_stores(), host, is_complete);
        if let Some((accounting, spending)) = engine.accounting(host).zip(spending) {
            accounting.spending(spending);
        }
    }
}

impl ReplyEditor {
    /// Returns what the client gets in the place of `chunk`.
    pub fn edit(&mut self, engine: &Engine, host: &dyn Host, chunk: &[u8], is_last: bool) -> Vec<u8> {
        self.edit_chunk(chunk, is_last, &|listing, tools| {
            let (kept, request) = (&listing.kept, listing.kept.request());
            let context = engine.context(&request, host).resumed(kept.resume_state.clone());
            pipeline::judge_tools(&engine.config, &engine.state, &context, kept.bound, tools)
        })
    }
}
