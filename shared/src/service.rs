//! The hostnames of Kubernetes Services.

/// Cuts a Service's hostname after `.svc`, since each cluster chooses its own domain.
pub fn without_cluster_domain(host: &str) -> &str {
    let mut end = 0;
    for (position, label) in host.split('.').enumerate() {
        end += label.len() + usize::from(position > 0);
        if position >= 2 && label == "svc" {
            return host.get(..end).unwrap_or(host);
        }
    }
    host
}

/// A Kubernetes Service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Service<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
}

impl<'a> Service<'a> {
    /// The Service that `host` names, or whose pod it names. `None` for a host outside the cluster.
    pub fn of(host: &'a str) -> Option<Self> {
        let mut labels = without_cluster_domain(host).strip_suffix(".svc")?.rsplit('.');
        let (namespace, name) = (labels.next()?, labels.next()?);
        Some(Self { name, namespace })
    }
}

#[cfg(test)]
mod tests {
    #[cfg(target_arch = "wasm32")]
    use wasm_bindgen_test::wasm_bindgen_test as test;

    use super::*;

    #[test]
    fn a_service_is_known_under_any_cluster_domain_and_an_outside_host_is_none() {
        for (host, expected) in [
            ("app.red.svc.cluster.local", Some(("app", "red"))),
            ("app.red.svc.corp.example", Some(("app", "red"))),
            ("app.red.svc", Some(("app", "red"))),
            ("web-0.app.red.svc.cluster.local", Some(("app", "red"))),
            ("svc.svc.svc.cluster.local", Some(("svc", "svc"))),
            ("api.example.com", None),
            ("red.svc", None),
        ] {
            assert_eq!(
                Service::of(host).map(|service| (service.name, service.namespace)),
                expected,
                "{host}"
            );
        }
    }
}
