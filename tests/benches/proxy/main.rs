//! What Postern costs Envoy, beside the other ways to do the same job. `make bench`; docs/performance.md has the method.
//!
//! Arguments choose among the groups that `main` lists. `STARTS` sets how often Envoy is started, `ROUNDS` how many
//! rounds each start has, and `MODULE` names a file to measure in the place of the binary's own module.

mod bodies;
mod call_out;
mod cases;
mod client;
mod floor;
mod footprint;
mod gateway;
mod manifests;
mod many_keys;
mod native;
mod report;
mod rounds;

use cases::{FLOOR, LARGE, PEER, POSTERN, SMALL};
use gateway::{Setting, start_backend};
use postern_tests::SigningKey;
use report::Report;
use rounds::Results;

type Group = fn(&mut Report);

fn repeated_token(report: &mut Report, title: &str, is_recorded: bool) {
    let setting = Setting { is_recorded, backend: None };
    report.compare(title, &cases::repeated_token(setting, true));
    let (_backend, address) = start_backend();
    let cases = cases::repeated_token(Setting { backend: Some(address), ..setting }, true);
    report.compare(&format!("{title}, with a backend"), &cases);
}

fn new_tokens(report: &mut Report) {
    let rsa = cases::new_tokens(&SigningKey::rsa("rsa"), "-algorithm RSA -pkeyopt rsa_keygen_bits:2048");
    report.compare("Every RS256 token new", &rsa);
    let elliptic = cases::new_tokens(&SigningKey::new("p256"), "-algorithm EC -pkeyopt group:P-256");
    report.compare("Every ES256 token new", &elliptic);
}

fn control(report: &mut Report) {
    let results = Results::measure(&cases::control(), 1);
    let title = "Control: the empty filter in the places of Postern and the floor";
    report.ratios_beside_floor(title, &results, [POSTERN, FLOOR], |it, side| it(side).cpu / it(PEER).cpu);
}

fn scale(report: &mut Report) {
    let results = Results::measure(&cases::scale(), 1);
    report.cases("Scale", &results);
    let title = "2,000 routes, 5,000 keys and 100,000 counters, against 10 of each";
    report.ratios_beside_floor(title, &results, [0, 1], |it, side| it(LARGE[side]).cpu / it(SMALL[side]).cpu);
    report.ratios_beside_floor(
        "The same, counting only what the filter adds",
        &results,
        [0, 1],
        |it, side| (it(LARGE[side]).cpu - it(LARGE[2]).cpu) / (it(SMALL[side]).cpu - it(SMALL[2]).cpu),
    );
}

fn tenants(report: &mut Report) {
    let results = Results::measure(&[cases::tenants("Few", 2, 2), cases::tenants("Many", 1_000, 50_000)], 1);
    report.cases("Tenants", &results);
    let ratio = results.paired(|it| it("Many").cpu / it("Few").cpu);
    report.ratio("1,000 tenants and 50,000 pods, against 2 of each", &ratio);
}

fn contention(report: &mut Report) {
    let cases =
        [cases::contention("Separate counters", "name"), cases::contention("One counter", "namespace")];
    let results = Results::measure(&cases, 2);
    report.cases("Two workers", &results);
    let ratio = results.paired(|it| it("Separate counters").per_second / it("One counter").per_second);
    report.ratio("Throughput of two workers on separate counters, against one counter", &ratio);
}

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [role, port] = arguments.as_slice()
        && role == call_out::ROLE
    {
        return call_out::serve(port.parse().unwrap());
    }
    // This needs an API server, so it runs only when it is asked for.
    if arguments == ["many-keys"] {
        let mut report = Report::default();
        many_keys::measure(&mut report);
        return report.finish();
    }
    let groups: [(&str, Group); 15] = [
        ("control", control),
        ("token", |report| repeated_token(report, "Repeated JWT, claim and limit", false)),
        ("istio", |report| repeated_token(report, "The same on Istio's routes", true)),
        ("quiet", |report| {
            report
                .compare("The same with no quota headers", &cases::repeated_token(Setting::default(), false));
        }),
        ("key", |report| {
            report.compare("API key and limit", &cases::api_key());
            report.compare("API key, and a limit by address", &cases::api_key_by_address());
        }),
        ("new", new_tokens),
        ("global", |report| {
            report.compare("API key and global limit, against calling out", &cases::global_limit())
        }),
        ("open", |report| report.compare("No policy, against an empty filter", &cases::no_policy())),
        ("scale", scale),
        ("tenants", tenants),
        ("contention", contention),
        ("bodies", bodies::measure),
        ("memory", footprint::at_rest),
        ("reloads", footprint::large_configs),
        ("clients", footprint::distinct_clients),
    ];
    for argument in &arguments {
        assert!(groups.iter().any(|(name, _)| name == argument), "there is no group called {argument}");
    }
    let mut report = Report::default();
    for (name, group) in groups {
        if arguments.is_empty() || arguments.iter().any(|argument| argument == name) {
            eprintln!("measuring {name}");
            group(&mut report);
        }
    }
    report.finish();
}
