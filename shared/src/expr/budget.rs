//! The steps that one expression or selector may take.

use super::{Environment, EvalError, Value};

/// One step is a node of the tree, an item of a list, or 16 bytes of text.
pub(super) const MAX_STEPS: usize = 100_000;
pub(super) const BYTES_PER_STEP: usize = 16;

pub(super) struct Budget {
    left: usize,
}

impl Budget {
    /// Gives `work` a budget of its own, and then charges the request for what it used.
    pub(super) fn run<T>(
        environment: &dyn Environment,
        work: impl FnOnce(&mut Self) -> Result<T, EvalError>,
    ) -> Result<T, EvalError> {
        environment.spend(0)?;
        let mut budget = Self { left: MAX_STEPS };
        let result = work(&mut budget);
        environment.spend(MAX_STEPS - budget.left)?;
        result
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), EvalError> {
        self.left = self.left.saturating_sub(steps);
        if self.left == 0 { Err(EvalError::TooCostly) } else { Ok(()) }
    }

    /// Pays for going through all of `value`. Nothing is compared or turned into text before this.
    pub(super) fn weigh(&mut self, value: &Value) -> Result<(), EvalError> {
        if value.fits(&mut self.left) { Ok(()) } else { self.spend(usize::MAX) }
    }
}
