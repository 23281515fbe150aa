//! How the requests of a differential test have ended.

use std::collections::BTreeMap;
use std::fmt::Debug;

use fastrand::Rng;
use postern_tests::Mesh;

const REQUESTS: usize = 100;

pub(super) struct Tally<Ending> {
    topologies: usize,
    endings: BTreeMap<Ending, usize>,
    faults: Vec<String>,
}

impl<Ending: Debug + Ord> Tally<Ending> {
    pub(super) fn new() -> Self {
        Self { topologies: 0, endings: BTreeMap::new(), faults: Vec::new() }
    }

    /// Tries random requests on one topology, and prints it if one ends wrongly.
    pub(super) fn add(
        &mut self,
        seed: u64,
        manifests: &[String],
        try_request: impl Fn(&mut Rng) -> Option<Result<Ending, String>>,
    ) {
        let (mut random, earlier) = (Rng::with_seed(!seed), self.faults.len());
        for result in (0..REQUESTS).filter_map(|_| try_request(&mut random)) {
            match result {
                Ok(ending) => *self.endings.entry(ending).or_default() += 1,
                Err(fault) => self.faults.push(fault),
            }
        }
        if let Some(fault) = self.faults.get(earlier) {
            eprintln!("{fault}\n{}", manifests.concat());
        }
        self.topologies += 1;
    }

    /// There must be no fault, and each of `required` must have happened.
    pub(super) fn check(self, required: &[Ending]) {
        let Self { topologies, endings, faults } = self;
        eprintln!(
            "{topologies} topologies on Istio {}: {endings:#?}, and {} faults",
            Mesh::version(),
            faults.len()
        );
        assert!(faults.is_empty(), "{}", faults.join("\n"));
        assert!(required.iter().all(|ending| endings.contains_key(ending)));
    }
}
