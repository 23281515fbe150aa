//! What the pages show of one reading, worked out once.

use postern_compiler::snapshot::Snapshot;
use postern_compiler::{Options, compile, with_only_keys};
use postern_tools::manifests::Manifests;
use postern_tools::tenant_report::TenantReport;

use crate::map::GatewayMap;

pub struct Reading {
    pub manifests: Manifests,
    pub options: Options,
}

pub(crate) struct Site {
    /// It has every API key.
    pub(crate) snapshot: Snapshot,
    pub(crate) options: Options,
    pub(crate) gateways: Vec<GatewayMap>,
    pub(crate) tenants: TenantReport,
    /// The errors and the warnings, as `postern check` words them.
    pub(crate) problems: Vec<String>,
    pub(crate) read_at: jiff::Timestamp,
}

impl Site {
    /// Fails with the errors of files that cannot be read whole.
    pub(crate) fn new(Reading { manifests, options }: Reading) -> Result<Self, String> {
        let thin = with_only_keys(&manifests.snapshot, &[]);
        let compilation = compile(&thin, &options);
        let diagnostics = manifests.diagnostics(compilation.findings.all());
        let (errors, others): (Vec<_>, Vec<_>) = diagnostics.iter().partition(|it| it.is_error());
        let errors = errors.into_iter().map(ToString::to_string);
        if manifests.is_malformed() && manifests.snapshot.is_from_files {
            return Err(errors.collect::<Vec<_>>().join("\n"));
        }
        let gateways: Vec<_> = compilation.gateways.values().collect();
        Ok(Self {
            gateways: gateways.iter().map(|gateway| GatewayMap::new(gateway, &compilation)).collect(),
            tenants: TenantReport::new(&compilation.tenants, &gateways),
            problems: errors
                .chain(others.into_iter().filter(|it| it.is_warning()).map(ToString::to_string))
                .collect(),
            read_at: jiff::Timestamp::now(),
            snapshot: manifests.snapshot,
            options,
        })
    }
}
