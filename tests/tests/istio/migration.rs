//! Istio's own filters and the policies that `migrate` makes of theirs, on the same requests and the same proxy.
//! `TOPOLOGIES` sets how many random sets of policies, and `SEED` the first.

mod random;

use std::collections::BTreeMap;

use fastrand::Rng;
use postern_tests::manifest::{GATEWAY, route_with, rule};
use postern_tests::{
    GatewayPod, Ingress, Mesh, Proxy, SigningKey, documents, eventually, get, postern_with_input, setting,
};
use serde_json::{Value as Json, json};

use random::Sent;

const REQUESTS_OF_A_SET: usize = 80;

/// Leaves only `policies` of Istio's in the cluster, and waits until Envoy has exactly those.
fn replace_istios(mesh: &Mesh, proxy: &Proxy, applied: &mut Vec<Json>, policies: Vec<Json>) {
    let text = |policies: &[Json]| policies.iter().map(|it| format!("---\n{it}\n")).collect::<String>();
    let old: Vec<Json> = std::mem::replace(applied, policies)
        .into_iter()
        .filter(|it| applied.iter().all(|new| new["metadata"] != it["metadata"]))
        .collect();
    if !old.is_empty() {
        mesh.cluster.kubectl("delete --wait=false -f -", &format!("#\n{}", text(&old))).text();
    }
    if !applied.is_empty() {
        mesh.cluster.apply(&text(applied));
    }
    // Envoy's config has the names of AuthorizationPolicies, and each RequestAuthentication has its name in a header.
    let mark = |policy: &Json| {
        let name = policy["metadata"]["name"].as_str().unwrap();
        if policy["kind"] == "AuthorizationPolicy" {
            format!("policy[{name}]")
        } else {
            format!("\"x-{name}\"")
        }
    };
    eventually("Istio's policies", || {
        let dump = proxy.admin.try_get("/config_dump?resource=dynamic_listeners&mask=active_state")?;
        (applied.iter().all(|it| dump.contains(&mark(it))) && !old.iter().any(|it| dump.contains(&mark(it))))
            .then_some(())
    });
    proxy.admin.wait_for_stat("total_listeners_warming", |count| count == 0);
}

/// One more rule, which no other request meets, shows when Envoy has the policy.
fn apply_posterns(mesh: &Mesh, proxy: &Proxy, mut policy: Json, seed: u64) {
    let rules = &mut policy["spec"]["overrides"]["rules"];
    rules["authorization"]["marker"] =
        json!({"patternMatching": {"patterns": [{"predicate": "!('x-marker' in request.headers)"}]}});
    rules["response"]["unauthorized"] = json!({"message": {"value": seed.to_string()}});
    mesh.cluster.apply(&policy.to_string());
    eventually("the migrated policy", || {
        (get("/").header("x-marker", "1").send_to(proxy.address(80)).ok()?.reason() == seed.to_string())
            .then_some(())
    });
}

#[test]
fn istios_filters_and_the_migrated_policies_give_the_same_verdicts_or_migrate_refuses() {
    let (mesh, key) = (Mesh::start(), SigningKey::new("one"));
    let base = GATEWAY.to_owned() + &route_with("a/orders", &[rule("/", "orders")]);
    mesh.cluster.apply(&base);
    let proxy = mesh.start_gateway(&GatewayPod::default());
    proxy.wait_for_status(&get("/"), 200);
    let send_all =
        |requests: &[Sent]| Vec::from_iter(requests.iter().map(|sent| proxy.send(&sent.request).status));

    let (mut applied, mut sets, mut tally) = (Vec::new(), Vec::new(), BTreeMap::<String, usize>::new());
    let mut count = |what: String| *tally.entry(what).or_default() += 1;
    for seed in setting("SEED", 0)..setting("SEED", 0) + setting("TOPOLOGIES", 200) {
        let random = &mut Rng::with_seed(seed);
        let (policies, has_no_equal) = random::policies(random, seed, &key);
        let output = postern_with_input(&["migrate", "--from", "istio", "-f", "-"], base.clone() + &policies);
        assert_eq!(output.code, i32::from(has_no_equal), "seed {seed}: {}\n{policies}", output.stderr);
        count(if has_no_equal { "sets refused" } else { "sets compared" }.to_owned());
        if !has_no_equal {
            let requests: Vec<Sent> = (0..REQUESTS_OF_A_SET).map(|_| random::request(random, &key)).collect();
            replace_istios(&mesh, &proxy, &mut applied, documents(&policies));
            let is_refused = |request: &_| proxy.send(request).status == 403;
            let other_readings =
                requests.iter().map(|sent| sent.other_reading.as_ref().is_some_and(is_refused));
            let expected: Vec<_> = send_all(&requests).into_iter().zip(other_readings).collect();
            sets.push((seed, expected, requests, policies, documents(&output.stdout)));
        }
    }

    let _controller = mesh.install_postern(&[]);
    let mut faults = Vec::new();
    for (seed, expected, requests, policies, migrated) in sets {
        let staying =
            migrated.iter().filter(|it| it["apiVersion"] == "security.istio.io/v1").cloned().collect();
        replace_istios(&mesh, &proxy, &mut applied, staying);
        apply_posterns(
            &mesh,
            &proxy,
            migrated.into_iter().find(|it| it["kind"] == "AuthPolicy").unwrap(),
            seed,
        );
        for ((sent, (istio, refuses_other_reading)), postern) in
            requests.iter().zip(expected).zip(send_all(&requests))
        {
            // docs/from-istio.md states these two differences.
            let is_stated = postern == 401 && sent.has_two_tokens
                || (istio, postern, refuses_other_reading) == (200, 403, true);
            count(format!("Istio {istio}, Postern {postern}"));
            if istio != postern && !is_stated {
                faults.push(format!(
                    "seed {seed}: Istio {istio}, Postern {postern}: {}\n{policies}",
                    sent.description
                ));
            }
        }
    }

    eprintln!("{tally:#?}");
    assert!(faults.is_empty(), "{} differ:\n{}", faults.len(), faults[..faults.len().min(5)].join("\n"));
    assert!(
        [200, 401, 403].iter().all(|status| tally.contains_key(&format!("Istio {status}, Postern {status}")))
    );
}
