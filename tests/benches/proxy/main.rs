//! What Postern costs Envoy, beside the other ways to do the same job. `make bench`; docs/performance.md has the method.
//!
//! Arguments choose groups: `requests`, `scale`, `tenants`, `contention`, `footprint`, `clients`.
//! `ROUNDS` sets how many there are.

mod call_out;
mod cases;
mod footprint;
mod gateway;
mod load;
mod native;
mod report;

use cases::*;
use load::Results;
use report::Report;

fn requests(report: &mut Report) {
    let results = Results::measure(&request_cases());
    report.cases(&results);
    let mut compare = |title, ours, theirs, limits| {
        report.ratio(title, results.paired(|it| it(ours).cpu / it(theirs).cpu), limits)
    };
    compare("Repeated JWT, claim check and per-user limit, against native", JWT, JWT_NATIVE, (1.20, 1.00));
    compare("API key and per-key limit, against native", KEY, KEY_NATIVE, (1.20, 1.00));
    compare("Every RS256 token new, against native", RS256, RS256_NATIVE, (1.20, 1.00));
    compare("Every ES256 token new, against native", ES256, ES256_NATIVE, (1.20, 1.00));
    compare("Auth and global limit, against the call-out design", GLOBAL, CALL_OUT, (0.40, 0.25));
    compare("No policy, against the empty filter", NO_POLICY, EMPTY, (1.10, 1.03));
    report.chart(&results);
}

fn scale(report: &mut Report) {
    let results = Results::measure(&scale_cases());
    report.cases(&results);
    let added =
        results.paired(|it| (it(LARGE).cpu - it(LARGE_BARE).cpu) / (it(SMALL).cpu - it(SMALL_BARE).cpu));
    report.ratio("CPU that the filter adds, large against small", added, (1.15, 1.05));
}

fn tenants(report: &mut Report) {
    let results = Results::measure(&tenant_cases());
    report.cases(&results);
    report.ratio(
        "1,000 tenants and 50,000 pods, against 2 tenants",
        results.paired(|it| it(MANY_TENANTS).cpu / it(TWO_TENANTS).cpu),
        (1.05, 1.05),
    );
}

fn contention(report: &mut Report) {
    let results = Results::measure(&contention_cases());
    report.cases(&results);
    let lost = results.paired(|it| it(SEPARATE).per_second / it(ONE_COUNTER).per_second);
    report.ratio("Throughput of two workers on separate counters, against one counter", lost, (1.11, 1.00));
}

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if let [role, port] = arguments.as_slice()
        && role == call_out::ROLE
    {
        return call_out::serve(port.parse().unwrap());
    }
    let mut report = Report::default();
    type Group = fn(&mut Report);
    let groups: [(&str, Group); 6] = [
        ("requests", requests),
        ("scale", scale),
        ("tenants", tenants),
        ("contention", contention),
        ("footprint", footprint::measure),
        ("clients", footprint::distinct_clients),
    ];
    for (name, group) in
        groups.into_iter().filter(|(name, _)| arguments.is_empty() || arguments.iter().any(|it| it == name))
    {
        eprintln!("measuring {name}");
        group(&mut report);
    }
    report.finish();
}
