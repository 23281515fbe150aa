//! `routeSelectors`, which pick rules of a route, and not requests.

use postern_api::spec::RouteSelectorSpec;
use postern_api::{Field, Problem, kinds};
use postern_shared::config::Match;
use postern_shared::expr::{Condition, Operator};
use postern_shared::hostname;

use super::lowering::Lowering;
use super::weight::NODE_BYTES;
use crate::model::gateway::checked_hostname;
use crate::model::route::{Route, read_selector_match};

/// One list of selectors, of which any may pick a rule.
#[derive(Debug, PartialEq)]
pub struct RouteSelection {
    pub field: Field,
    selectors: Vec<Selector>,
}

#[derive(Debug, PartialEq)]
struct Selector {
    hostnames: Vec<String>,
    matches: Vec<Match>,
}

impl Lowering<'_> {
    /// A condition that the compiler settles for each rule of the route; none if there are no selectors.
    pub(super) fn route_selectors(
        &mut self,
        specs: &[RouteSelectorSpec],
        parent: &Field,
    ) -> Result<Option<Condition>, Problem> {
        if specs.is_empty() {
            return Ok(None);
        }
        let field = parent.key("routeSelectors");
        if self.policy.targets.kinds().any(|kind| *kind != kinds::HTTP_ROUTE) {
            return Err(field
                .invalid("`routeSelectors` need an HTTPRoute as the target")
                .hint("use `when` instead"));
        }
        let hostnames = specs.iter().flat_map(|spec| &spec.hostnames);
        self.weigh(hostnames.map(|name| NODE_BYTES + name.len()).sum(), &field)?;
        let selectors = specs.iter().enumerate().map(|(offset, spec)| {
            let hostnames = spec
                .hostnames
                .iter()
                .map(|name| checked_hostname(name, &field.index(offset).key("hostnames")));
            let matches = spec.matches.iter().enumerate().map(|(position, json)| {
                read_selector_match(&json.0, &field.index(offset).key("matches").index(position))
            });
            Ok(Selector {
                hostnames: hostnames.collect::<Result<_, _>>()?,
                matches: matches.collect::<Result<_, _>>()?,
            })
        });
        self.policy
            .selections
            .push(RouteSelection { selectors: selectors.collect::<Result<_, Problem>>()?, field });
        Ok(Some(Condition::Selected(self.policy.selections.len() - 1)))
    }
}

impl RouteSelection {
    /// What a request on that rule must meet to be selected; `None` if none is.
    pub fn condition(&self, route: &Route, rule: usize) -> Option<Condition> {
        let picks = |selector: &&Selector| {
            let matches = &route.rules[rule].matches;
            selector.matches.is_empty()
                || selector.matches.iter().any(|part| matches.iter().any(|whole| contains(whole, part)))
        };
        let is_served =
            |name: &&String| route.hostnames.iter().any(|own| own == *name || own == hostname::ANY);
        let mut hosts = Vec::new();
        for selector in self.selectors.iter().filter(picks) {
            if selector.hostnames.is_empty() {
                return Some(Condition::All(Vec::new()));
            }
            hosts.extend(selector.hostnames.iter().filter(is_served).map(|name| is_host(name)));
        }
        (!hosts.is_empty()).then_some(Condition::Any(hosts))
    }
}

/// No regex, since any number of names must load.
fn is_host(pattern: &str) -> Condition {
    let (operator, text) = match pattern.strip_prefix('*') {
        Some(suffix) => (Operator::EndsWith, suffix),
        None => (Operator::Eq, pattern),
    };
    Condition::Compare("request.host".to_owned(), operator, text.to_owned())
}

fn contains(whole: &Match, part: &Match) -> bool {
    (part.path.is_none() || part.path == whole.path)
        && (part.method.is_none() || part.method == whole.method)
        && part.headers.iter().all(|header| whole.headers.contains(header))
        && part.query.iter().all(|parameter| whole.query.contains(parameter))
}
