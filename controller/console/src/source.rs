//! Keeps the site in step with the files or the cluster, and reads them only while someone is looking.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Notify, watch};

use crate::site::{Reading, Site};

/// A page waits this long for a reading, and not at all for one that is known to be slower.
const PATIENCE: Duration = Duration::from_secs(1);
/// After a slow reading, the next waits this many times as long.
const REST: u32 = 5;

/// It may block. `None`: nothing has changed since the last call.
pub type Read = Box<dyn FnMut() -> Result<Option<Reading>> + Send>;

#[derive(Clone, Default)]
pub(crate) struct State {
    /// The last that could be read.
    pub(crate) site: Option<Arc<Site>>,
    /// Why the latest could not be, if it could not.
    pub(crate) failure: Option<String>,
    is_slow: bool,
}

pub(crate) struct Source {
    state: watch::Receiver<State>,
    wanted: Arc<Notify>,
}

impl Source {
    pub(crate) fn start(read: Read) -> Self {
        let ((published, state), wanted) = (watch::channel(State::default()), Arc::new(Notify::new()));
        let (runtime, asked) = (tokio::runtime::Handle::current(), wanted.clone());
        // A thread of its own lets the command end in the middle of a long reading.
        std::thread::spawn(move || {
            let _context = runtime.enter();
            follow(read, &published, || runtime.block_on(asked.notified()));
        });
        Self { state, wanted }
    }

    pub(crate) async fn current(&self) -> State {
        let mut state = self.state.clone();
        let is_slow = state.borrow_and_update().is_slow;
        self.wanted.notify_one();
        if !is_slow {
            tokio::time::timeout(PATIENCE, state.changed()).await.ok();
        }
        state.borrow().clone()
    }
}

fn follow(mut read: Read, published: &watch::Sender<State>, wait_until_wanted: impl Fn()) {
    // Files that are as they were still have the errors that they had.
    let mut errors = None;
    loop {
        let (started, mut state) = (Instant::now(), published.borrow().clone());
        state.failure = match read() {
            Err(error) => Some(format!("{error:#}")),
            Ok(reading) => {
                match reading.map(Site::new) {
                    Some(Ok(site)) => (state.site, errors) = (Some(Arc::new(site)), None),
                    Some(Err(text)) => errors = Some(text),
                    None => {}
                }
                errors.clone()
            }
        };
        let took = started.elapsed();
        state.is_slow = took > PATIENCE;
        published.send_replace(state);
        if took > PATIENCE {
            std::thread::sleep(took * REST);
        }
        wait_until_wanted();
    }
}
