//! What the commands say of Tenants.

use postern_tests::manifest::{GATEWAY, policy, route, tenant};
use postern_tests::{documents, postern_with_input};
use serde_json::json;

#[test]
fn tenants_prints_the_members_and_who_can_call_whom() {
    let manifests = [
        GATEWAY,
        &tenant("red", "{namespaces: [red-web, red-jobs], allowFrom: [ops], hostnames: [red.test], rates: [{limit: 9, window: 1s}]}"),
        &tenant("ops", "namespaces: [platform]"),
        &route("red-web/web"),
        &route("red-jobs/jobs"),
        &policy("IsolationPolicy", "red-jobs/jobs", "HTTPRoute/jobs", "{identify: [{mtls: {}}], allow: {namespaces: [metrics]}}"),
    ]
    .concat();
    assert_eq!(
        postern_with_input(&["tenants", "-f", "-"], &manifests).text(),
        "\
TENANT  NAMESPACES        HOSTNAMES  SHARE
ops     platform          -          -
red     red-jobs,red-web  red.test   9 per 1s

CALLER             MAY CALL  GATEWAY   BECAUSE
ops                ops       any       same tenant
ops                red       any       allowFrom
red                red       any       same tenant
anyone             red       infra/gw  no IsolationPolicy, on 1 of 2 rules
namespace metrics  red       infra/gw  `allow` with red-jobs/jobs, on 1 of 2 rules
"
    );
    let roster = postern_with_input(&["tenants", "-f", "-", "-o", "json"], &manifests).json();
    assert_eq!(
        roster["calls"][1],
        json!({"from": "ops", "to": "red", "gateway": null, "because": "allowFrom"})
    );
}

#[test]
fn a_listener_that_cannot_work_says_why_and_spoils_no_other() {
    let on =
        |gateway: &str, rest: &str| format!("{{gateway: {{namespace: infra, name: {gateway}}}, {rest}}}");
    for (listener, complaint) in [
        (on("other", "port: 80"), "Gateway infra/other was not found"),
        (on("gw", "port: 80, hostname: a.blue.test"), "a.blue.test belongs to Tenant blue"),
        (on("gw", "port: 80"), "clashes with `http` of Gateway infra/gw"),
        (on("gw", "port: 81, hostname: red.test"), "an earlier listener has the same name"),
        (on("gw", "port: 82, name: Web"), "`Web` cannot be a listener's name"),
    ] {
        let manifests = [
            format!("{GATEWAY}  allowedListeners: {{namespaces: {{from: Same}}}}\n"),
            tenant("blue", "hostnames: ['*.blue.test']"),
            tenant("red", &format!("listeners: [{}, {listener}]", on("gw", "port: 81, hostname: red.test"))),
        ];
        let compile =
            |format| postern_with_input(&["compile", "-f", "-", "-o", format], manifests.concat()).stdout;
        let status = documents(&compile("status")).remove(1).to_string();
        assert!(status.contains(complaint) && status.contains("\"False\""), "{status}");
        assert_eq!(documents(&compile("tenancy"))[0]["spec"]["listeners"][0]["name"], "http-81.red.test");
    }
}
