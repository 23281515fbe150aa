//! The order in which a request is checked. Any step can refuse it, and only the last lets it through.

use postern_shared::config::{Checks, Index, Plan};
use postern_shared::hostname;

use super::auth::Caller;
use super::exchange::{Errands, Exchange, View};
use super::host_map::lower_case;
use super::limit::{Demand, Phase, Tab};
use super::outside::NoAnswer;
use super::request::split_target;
use super::router::{Binding, Bound, Matching, Probe};
use super::tenants::Target;
use super::{Decision, Engine, Outcome, Refusal, Wait, path};

pub(super) fn decide<'e>(engine: &'e Engine, exchange: &Exchange<'_>) -> Decision<'e> {
    let mut decision = Decision::default();
    if let Err(mut refusal) = route_and_check(engine, exchange, &mut decision) {
        let rule = decision.rule.and_then(|rule| engine.rule(rule));
        if let Some(cors) = rule.and_then(|rule| engine.cors.get(rule.cors? as usize)) {
            cors.apply(exchange.request, &mut refusal);
        }
        decision.edits.clear();
        decision.refusal = Some(refusal);
    }
    decision
}

fn route_and_check<'e>(
    engine: &'e Engine,
    exchange: &Exchange<'_>,
    decision: &mut Decision<'e>,
) -> Result<(), Refusal<'e>> {
    let request = exchange.request;
    let (Some(authority), Some(target)) = (request.pseudo(":authority"), request.pseudo(":path")) else {
        return Err(Refusal::new(Outcome::Malformed, "the host or path is not UTF-8"));
    };
    let (path, _) = split_target(target);
    let name = lower_case(hostname::without_port(authority));
    let matching = Matching::new(request, path);
    let mut binding = match engine.router.bind(exchange, &name, matching.probe())? {
        Bound::Route(binding) => binding,
        Bound::Neighbour => return Ok(()),
        Bound::NoRoute => {
            decision.unrouted = true;
            return Ok(());
        }
    };
    (decision.rule, decision.plan) = (binding.rule, binding.plan);
    let target_of = |rule: Option<Index>| {
        rule.map_or_else(Target::default, |rule| Target {
            rule: engine.rule(rule),
            owner: engine.tenants.of_rule(rule),
        })
    };
    for rule in [binding.rule].into_iter().chain(binding.others.iter().copied().map(Some)) {
        engine.tenants.check_target(exchange, &name, target_of(rule))?;
    }
    if let Some(metadata) = &binding.unknown_metadata {
        engine.tenants.check_unknown_backend(exchange, metadata)?;
    }
    engine.router.settle(exchange, &mut binding, &engine.tenants)?;
    (decision.rule, decision.plan) = (binding.rule, binding.plan);
    let target = target_of(binding.rule);
    exchange.set_owner(target.owner.tag);
    if binding.plan.is_none() && !binding.is_near_enforced_rules() && !engine.limits.has_share(target) {
        return Ok(());
    }

    let ambiguous = || {
        Refusal::new(Outcome::Malformed, "a backend could read this URL as one that other policies protect")
    };
    let plan = binding.plan.and_then(|plan| engine.plans.get(plan as usize));
    let readings = match path::other_readings(path) {
        Ok(readings) => readings,
        Err(_) if binding.is_near_enforced_rules() || plan.is_some_and(|plan| !plan.enforce.is_empty()) => {
            return Err(ambiguous());
        }
        Err(_) => Vec::new(),
    };
    if engine.router.escapes_a_rule(&binding, matching.probe(), &readings) {
        return Err(ambiguous());
    }
    let passage = Passage {
        engine,
        view: View::new(exchange, path),
        readings: &readings,
        binding: &binding,
        probe: matching.probe(),
        name: &name,
        target,
    };
    let is_costly = binding.plan.and_then(|plan| engine.costly_plans.get(plan as usize));
    let (mut enforced, mut dry_run) = (Tab::new(engine, false), Tab::new(engine, true));
    let mut result = match is_costly.filter(|flag| flag.get()).map(|_| exchange.take_turn()) {
        Some(Err(cause)) => Err(Refusal::new(Outcome::Closed, cause.reason())),
        _ => passage.check(plan.unwrap_or(&engine.no_plan), &mut enforced, &mut dry_run, decision),
    };
    if let Some(flag) = is_costly.filter(|_| exchange.had_costly_expressions()) {
        flag.set(true);
    }
    let Errands { mut recollection, awaited, unawaited } = exchange.errands.take();
    let wait = result.as_mut().err().and_then(|refusal| {
        let for_turn = exchange.awaits_turn().then(|| Wait::turn(exchange.source_ip()));
        for_turn.or(awaited.map(Wait::answer)).or(refusal.wait.take().map(|wait| *wait))
    });
    exchange.end_turn();
    if let Some(wait) = wait.filter(|wait| wait.can_end(engine, exchange.host)) {
        enforced.record_kept(&mut recollection.payments);
        enforced.refund(exchange);
        dry_run.refund(exchange);
        decision.wait = Some(wait.of(exchange, recollection));
    } else if let Some(hub) = engine.hub.as_ref().filter(|_| !unawaited.is_empty()) {
        decision.dropped_calls = hub.send_later(unawaited);
    }
    if result.is_ok() {
        [&enforced, &dry_run].into_iter().for_each(|tab| tab.open_meter(exchange, &mut decision.meter));
    }
    decision.quota = enforced.quota();
    decision.evictions = enforced.evictions + dry_run.evictions;
    result
}

/// A request that is bound to a rule, on its way through that rule's plan.
struct Passage<'e, 'r> {
    engine: &'e Engine,
    view: View<'r>,
    /// The other ways in which a backend may read the path.
    readings: &'r [String],
    binding: &'r Binding<'e>,
    probe: Probe<'r>,
    /// The host, in lower case and without its port.
    name: &'r str,
    target: Target<'e>,
}

impl<'e> Passage<'e, '_> {
    /// A dry run takes each step right after the enforced policies have passed it, so it reports the
    /// requests that enforcing it would newly refuse.
    fn check(
        &self,
        plan: &Plan,
        enforced: &mut Tab<'e>,
        dry_run: &mut Tab<'e>,
        decision: &mut Decision<'e>,
    ) -> Result<(), Refusal<'e>> {
        let (engine, exchange) = (self.engine, self.view.exchange);
        self.check_open(&plan.enforce)?;

        let unpaid = enforced.resume(exchange, self.demands(&plan.enforce, Phase::BeforeAuth, None)?);
        enforced.charge(exchange, &unpaid)?;
        self.rehearse(decision, &plan.dry_run, || {
            self.charge(&plan.dry_run, Phase::BeforeAuth, None, dry_run)
        });

        let admitted = self.admit(&plan.enforce, None);
        // These limits guard other services, so a request that calls one stays charged, even if its client leaves.
        if exchange.calls_another_service() {
            enforced.keep();
        }
        let mut caller = admitted?;
        let demands = self.demands(&plan.enforce, Phase::AfterAuth, Some(&caller))?;
        if demands.iter().any(Demand::counts_tokens) {
            // The usage in a compressed reply cannot be read.
            caller.edits.retain(|(name, _)| name != "accept-encoding");
            caller.edits.push(("accept-encoding".to_owned(), Some("identity".to_owned())));
        }
        if engine.router.edits_reroute(self.binding, self.name, self.probe, &caller.edits) {
            return Err(Refusal::new(
                Outcome::Unauthorized,
                "the headers that the policy sets would change the route",
            ));
        }
        let rehearsed = self.rehearse(decision, &plan.dry_run, || {
            self.check_open(&plan.dry_run)?;
            self.admit(&plan.dry_run, Some(&caller))
        });

        enforced.charge(exchange, &demands).inspect_err(|_| dry_run.refund(exchange))?;
        let known = rehearsed.as_ref().filter(|_| !plan.dry_run.auth.is_empty()).unwrap_or(&caller);
        self.rehearse(decision, &plan.dry_run, || {
            self.charge(&plan.dry_run, Phase::AfterAuth, Some(known), dry_run)
        });

        decision.edits = caller.edits;
        Ok(())
    }

    fn rehearse<T>(
        &self,
        decision: &mut Decision<'e>,
        checks: &Checks,
        step: impl FnOnce() -> Result<T, Refusal<'e>>,
    ) -> Option<T> {
        if checks.is_empty() {
            return None;
        }
        // What has not been answered yet is no verdict.
        let is_verdict = |refusal: &Refusal<'_>| {
            [NoAnswer::Pending, NoAnswer::Busy].iter().all(|cause| refusal.reason != cause.reason())
        };
        self.view
            .exchange
            .as_dry_run(step)
            .map_err(|refusal| decision.dry_run.extend(Some(refusal).filter(is_verdict)))
            .ok()
    }

    fn check_open(&self, checks: &Checks) -> Result<(), Refusal<'e>> {
        checks.closed_by.map_or(Ok(()), |policy| {
            let reason = "a policy of this route is broken; its status or `postern check` says why";
            Err(Refusal::new(Outcome::Closed, reason).by(self.engine.policy(policy), None))
        })
    }

    /// Policies that test the path must admit the request under each reading of it.
    fn admit(&self, checks: &Checks, known: Option<&Caller>) -> Result<Caller, Refusal<'e>> {
        let engine = self.engine;
        let mut caller = self.admit_as(checks, self.view, known)?;
        if !self.readings.is_empty()
            && (engine.auth.reads_path(checks) || engine.isolation.reads_path(checks))
        {
            for path in self.readings {
                self.view.exchange.note("path", || format!("a backend may read the path as {path}"));
                let other = self.admit_as(checks, View { path, ..self.view }, known)?;
                if !caller.is_authenticated() {
                    caller = other;
                }
            }
        }
        self.view.exchange.check_expressions()?;
        Ok(caller)
    }

    fn admit_as(
        &self,
        checks: &Checks,
        view: View<'_>,
        known: Option<&Caller>,
    ) -> Result<Caller, Refusal<'e>> {
        let engine = self.engine;
        let layers = engine.auth.layers(engine, checks, &view);
        let mut caller = Caller::default();
        let mut steps = || {
            caller = layers.authenticate(&view, known)?;
            let identified = View { caller: Some(&caller), ..view };
            engine.isolation.check(
                engine,
                checks,
                &identified,
                self.target,
                self.binding.unverified_clients,
            )?;
            layers.fetch_metadata(&view, &mut caller)?;
            layers.authorize(&view, &mut caller)?;
            layers.export(&view, &mut caller);
            Ok(())
        };
        let result = steps();
        // Once for a request, and not for each reading of its path.
        if std::ptr::eq(view.path, self.view.path) && !view.exchange.is_dry_run() {
            layers.call_back(&view, &caller);
        }
        result.map(|()| caller)
    }

    fn demands(
        &self,
        checks: &Checks,
        phase: Phase,
        caller: Option<&Caller>,
    ) -> Result<Vec<Demand<'e>>, Refusal<'e>> {
        let (view, limits) = (View { caller, ..self.view }, &self.engine.limits);
        let mut demands = limits.demands(self.engine, checks, phase, view, self.readings, self.target);
        // With the last limits, so that a request that anything refuses uses none of it.
        if phase == Phase::AfterAuth && !view.exchange.is_dry_run() {
            limits.demand_share(self.engine, self.target, &view, &mut demands);
        }
        view.exchange.check_expressions().map(|()| demands)
    }

    fn charge(
        &self,
        checks: &Checks,
        phase: Phase,
        caller: Option<&Caller>,
        tab: &mut Tab<'e>,
    ) -> Result<(), Refusal<'e>> {
        tab.charge(self.view.exchange, &self.demands(checks, phase, caller)?)
    }
}
