//! Checks the module's image in the background, so that no config waits for a registry.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use oci_client::secrets::RegistryAuth;
use postern_api::{ObjectKey, kinds};
use postern_compiler::wasm_plugin::ModuleSource;
use postern_outbound::image::{Module, Verdict, pull_credentials};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep};

use crate::client::KubeClient;

const PERIOD: Duration = Duration::from_secs(300);
/// While something is wrong, the pause is a tenth of how long it has been, within these bounds.
const SHORTEST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// The namespace whose pull Secret a check uses. Without a Secret, one check serves all.
type Scope = Option<String>;

/// Each namespace's Secret gives a verdict of its own, so one tenant's credentials hold back nobody else's module.
pub(super) struct ImageWatch {
    cluster: KubeClient,
    module: ModuleSource,
    pub(super) verdicts: watch::Sender<BTreeMap<Scope, Verdict>>,
    tasks: JoinSet<()>,
    running: BTreeMap<Scope, AbortHandle>,
}

impl ImageWatch {
    pub(super) fn start(cluster: KubeClient, module: ModuleSource) -> Self {
        let mut watch = Self {
            cluster,
            module,
            verdicts: watch::Sender::default(),
            tasks: JoinSet::new(),
            running: BTreeMap::new(),
        };
        watch.track([].iter());
        watch
    }

    pub(super) fn track<'a>(&mut self, gateways: impl Iterator<Item = &'a ObjectKey>) {
        let wanted: BTreeSet<Scope> = match self.module.pull_secret {
            Some(_) => gateways.map(|gateway| Some(gateway.namespace.clone())).collect(),
            None => BTreeSet::from([None]),
        };
        for (_, task) in self.running.extract_if(.., |scope, _| !wanted.contains(scope)) {
            task.abort();
        }
        while self.tasks.try_join_next().is_some() {}
        self.verdicts.send_if_modified(|verdicts| {
            verdicts.retain(|scope, _| wanted.contains(scope));
            false
        });
        for scope in wanted {
            self.running.entry(scope.clone()).or_insert_with(|| {
                let (cluster, module) = (self.cluster.clone(), self.module.clone());
                self.tasks.spawn(keep_checking(cluster, module, scope, self.verdicts.clone()))
            });
        }
    }

    /// For the Gateways in `namespace`. It is absent until the first check has ended.
    pub(super) fn verdict(&self, namespace: &str) -> Option<Verdict> {
        let scope = self.module.pull_secret.is_some().then(|| namespace.to_owned());
        self.verdicts.borrow().get(&scope).cloned()
    }
}

async fn keep_checking(
    cluster: KubeClient,
    module: ModuleSource,
    scope: Scope,
    verdicts: watch::Sender<BTreeMap<Scope, Verdict>>,
) {
    let mut failing_since = None;
    loop {
        let mut verdict = check(&cluster, &module, &scope).await;
        // An outage says nothing new about an image that is known to be wrong.
        if let (Verdict::Unknown(_), Some(known @ Verdict::Wrong(_))) =
            (&verdict, verdicts.borrow().get(&scope))
        {
            verdict = known.clone();
        }
        let is_news = verdicts.send_if_modified(|known| {
            known.insert(scope.clone(), verdict.clone()).as_ref() != Some(&verdict)
        });
        let pause = match &verdict {
            Verdict::Present | Verdict::NotAsked => {
                failing_since = None;
                PERIOD
            }
            Verdict::Wrong(reason) | Verdict::Unknown(reason) => {
                if is_news {
                    tracing::warn!(
                        image = module.url,
                        namespace = scope,
                        reason,
                        "the image check has failed"
                    );
                }
                (failing_since.get_or_insert_with(Instant::now).elapsed() / 10)
                    .clamp(SHORTEST_RETRY, LONGEST_RETRY)
            }
        };
        sleep(pause).await;
    }
}

async fn check(cluster: &KubeClient, source: &ModuleSource, scope: &Scope) -> Verdict {
    let module = Module { url: &source.url, sha256: &source.sha256 };
    let (Some(namespace), Some(name), Some(registry)) = (scope, &source.pull_secret, module.server()) else {
        return module.check(&RegistryAuth::Anonymous).await;
    };
    let key = ObjectKey::new(&kinds::SECRET, namespace, name);
    let secret = cluster.get(&key, "v1").await.ok().flatten();
    if let Some(credentials) = secret.and_then(|secret| pull_credentials(&secret, &registry)) {
        return module.check(&credentials).await;
    }
    // Some registries tell a stranger that a private repository does not exist.
    match module.check(&RegistryAuth::Anonymous).await {
        Verdict::Wrong(reason) | Verdict::Unknown(reason) => {
            Verdict::Unknown(format!("{reason}, and the controller finds no credentials for it in {key}"))
        }
        verdict => verdict,
    }
}
