//! One worker's copies of the secrets that its config names. They are only ever in this VM's own memory.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use postern_shared::config::Config;
use postern_shared::hub::api_keys::MAX_AGE_MS;

use super::external::HubConnection;

const REFRESH_MS: u64 = 5_000;
/// While requests wait for a secret, the hub is asked this often.
const RETRY_MS: u64 = 200;

#[derive(Default)]
pub(super) struct Secrets {
    entries: RefCell<BTreeMap<Rc<str>, Entry>>,
    /// No secret is asked for unless nobody on the way can read it.
    is_way_private: bool,
    changes: Cell<u64>,
}

#[derive(Clone, Default)]
struct Entry {
    /// What the hub last said, and when. The value is absent if the Secret or its entry does not exist.
    answer: Option<(Option<Rc<str>>, u64)>,
    asked_ms: Option<u64>,
}

pub(super) enum Unavailable {
    /// The hub has not said.
    Pending(Rc<str>),
    Failed(&'static str),
}

impl Secrets {
    pub(super) fn load(config: &Config) -> Self {
        Self {
            entries: RefCell::new(config.secrets().map(|id| (id.into(), Entry::default())).collect()),
            is_way_private: matches!(HubConnection::of(config), HubConnection::Confidential),
            changes: Cell::new(0),
        }
    }

    pub(super) fn inherit(&self, previous: &Self) {
        for (id, entry) in self.entries.borrow_mut().iter_mut() {
            entry.answer = previous.entries.borrow().get(id).and_then(|entry| entry.answer.clone());
        }
    }

    /// It rises whenever a value changes.
    pub(super) fn changes(&self) -> u64 {
        self.changes.get()
    }

    pub(super) fn get(&self, id: &str) -> Result<Rc<str>, Unavailable> {
        if !self.is_way_private {
            return Err(Unavailable::Failed(
                "a Secret that a policy uses needs a private connection to the hub",
            ));
        }
        match self.entries.borrow().get(id).and_then(|entry| entry.answer.as_ref()) {
            Some((Some(value), _)) => Ok(value.clone()),
            Some((None, _)) => Err(Unavailable::Failed("a Secret that a policy needs is missing")),
            None => Err(Unavailable::Pending(id.into())),
        }
    }

    pub(super) fn is_pending(&self, id: &str) -> bool {
        matches!(self.get(id), Err(Unavailable::Pending(_)))
    }

    /// Returns at most `count` secrets to ask for now, and notes that they are. Those in `awaited` come first.
    pub(super) fn take_due(&self, awaited: &[&str], count: usize, now_ms: u64) -> Vec<String> {
        let mut entries = self.entries.borrow_mut();
        let period_ms = |id: &str| if awaited.contains(&id) { RETRY_MS } else { REFRESH_MS };
        let is_due = |id: &str, entry: &Entry| {
            self.is_way_private && entry.asked_ms.is_none_or(|time| now_ms.abs_diff(time) >= period_ms(id))
        };
        let mut due = Vec::new();
        while due.len() < count
            && let Some((id, entry)) = entries
                .iter_mut()
                .filter(|(id, entry)| is_due(id, entry))
                .min_by_key(|(id, entry)| (period_ms(id), entry.asked_ms))
        {
            entry.asked_ms = Some(now_ms);
            due.push(id.to_string());
        }
        due
    }

    pub(super) fn set(&self, id: &str, value: Option<&str>, now_ms: u64) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(id) {
            let is_same = entry.answer.as_ref().is_some_and(|(known, _)| known.as_deref() == value);
            self.changes.update(|changes| changes + u64::from(!is_same));
            entry.answer = Some((value.map(Rc::from), now_ms));
        }
    }

    pub(super) fn forget_too_old(&self, now_ms: u64) {
        for entry in self.entries.borrow_mut().values_mut() {
            if entry.answer.take_if(|(_, time)| now_ms.saturating_sub(*time) >= MAX_AGE_MS).is_some() {
                self.changes.update(|changes| changes + 1);
            }
        }
    }
}
