//! Works out the verdicts that a compilation asks for. A slow program runs on in the background, so that it
//! does not hold up anyone's config, and a fault that may pass is tried again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use postern_compiler::model::rego::{Consulted, Evaluation, Fault, Job, Program, Verdicts};
use tokio::task::JoinHandle;

use super::Sandbox;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const QUICK_RUN: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(super) struct Backlog {
    /// The job that outlasted an earlier call.
    running: Option<Running>,
    /// The programs whose last run had a fault that may pass.
    paused: HashMap<Arc<Program>, Pause>,
}

struct Running {
    digest: [u8; 32],
    program: Arc<Program>,
    task: JoinHandle<Evaluation>,
}

struct Pause {
    fault: Fault,
    since: Instant,
    length: Duration,
}

impl Sandbox {
    /// Works out the missing verdicts until `deadline`, and forgets those that nothing looks for.
    /// False if it is to be called again, because some are missing or have a fault that may pass.
    pub async fn catch_up(
        &self,
        verdicts: &mut Verdicts,
        consulted: Consulted,
        deadline: Option<Instant>,
    ) -> bool {
        let start = |Job { program, input }: Job| {
            let children = Arc::clone(&self.children);
            tokio::spawn(async move { children.evaluate(&program, input).await })
        };
        self.backlog.lock().await.catch_up(verdicts, consulted, deadline, start).await
    }
}

impl Backlog {
    /// Whether no job is running any more.
    async fn collect(&mut self, verdicts: &mut Verdicts, deadline: Option<Instant>) -> bool {
        let Some(mut running) = self.running.take() else { return true };
        let ended = match deadline {
            Some(deadline) => tokio::time::timeout_at(deadline.into(), &mut running.task).await.ok(),
            None => Some((&mut running.task).await),
        };
        let Some(ended) = ended else {
            self.running = Some(running);
            return false;
        };
        let evaluation = ended.unwrap_or_else(|error| Err(Fault::Unavailable(error.to_string())));
        if let Some(fault) = evaluation.as_ref().err().filter(|fault| fault.may_pass()) {
            let earlier = self.paused.get(&running.program);
            let length = earlier.map_or(FIRST_PAUSE, |pause| (pause.length * 2).min(LONGEST_PAUSE));
            self.paused
                .insert(running.program, Pause { fault: fault.clone(), since: Instant::now(), length });
        }
        verdicts.insert(running.digest, evaluation.map(|values| values.is_some()));
        true
    }

    async fn catch_up(
        &mut self,
        verdicts: &mut Verdicts,
        consulted: Consulted,
        deadline: Option<Instant>,
        start: impl Fn(Job) -> JoinHandle<Evaluation>,
    ) -> bool {
        let is_free = self.collect(verdicts, Some(Instant::now())).await;
        verdicts.retain(|digest, _| consulted.contains_key(digest));
        self.paused.retain(|_, pause| pause.since.elapsed() < 2 * LONGEST_PAUSE);
        if !is_free {
            return false;
        }
        let is_settled = |verdict: &Result<bool, Fault>| !verdict.as_ref().is_err_and(Fault::may_pass);
        let mut jobs: Vec<_> =
            consulted.into_iter().filter_map(|(digest, job)| Some((digest, job?))).collect();
        jobs.retain(|(digest, _)| !verdicts.get(digest).is_some_and(is_settled));
        jobs.sort_by_key(|(_, job)| (self.paused.contains_key(&job.program), job.input.is_some()));
        for (digest, Job { program, input }) in jobs {
            let now = Instant::now();
            // One slow program must not take its second for each of thousands of keys.
            let pause = self.paused.get(&program);
            if let Some(pause) = pause.filter(|pause| deadline.is_none() || pause.since + pause.length > now)
            {
                verdicts.insert(digest, Err(pause.fault.clone()));
                continue;
            }
            if deadline.is_some_and(|deadline| now > deadline) {
                return false;
            }
            // A program that has been slow is waited for only as long as a quick run takes.
            let patience = deadline.map(|deadline| if pause.is_some() { now + QUICK_RUN } else { deadline });
            let task = start(Job { program: Arc::clone(&program), input });
            self.running = Some(Running { digest, program, task });
            if !self.collect(verdicts, patience).await {
                return false;
            }
        }
        verdicts.values().all(is_settled)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use postern_api::spec::RegoVersion;

    const DIGEST: [u8; 32] = [0; 32];

    fn wanted() -> Consulted {
        let program = Arc::new(Program { text: String::new(), version: RegoVersion::V0, all_values: false });
        Consulted::from([(DIGEST, Some(Job { program, input: None }))])
    }

    fn far_deadline() -> Option<Instant> {
        Some(Instant::now() + LONGEST_PAUSE)
    }

    #[tokio::test]
    async fn a_fault_that_may_pass_is_tried_again_after_a_pause_and_an_error_is_not() {
        for (fault, is_retried) in [(Fault::TooCostly, true), (Fault::Error("line 1".to_owned()), false)] {
            let (mut backlog, mut verdicts) = (Backlog::default(), Verdicts::new());
            let fail = |_| tokio::spawn(std::future::ready(Err(fault.clone())));
            assert_eq!(backlog.catch_up(&mut verdicts, wanted(), far_deadline(), fail).await, !is_retried);
            assert_eq!(verdicts[&DIGEST], Err(fault.clone()));

            for pause in backlog.paused.values_mut() {
                pause.length = LONGEST_PAUSE;
            }
            backlog
                .catch_up(&mut verdicts, wanted(), far_deadline(), |_| panic!("it is run during the pause"))
                .await;

            for pause in backlog.paused.values_mut() {
                pause.length = Duration::ZERO;
            }
            let allow = |_| tokio::spawn(std::future::ready(Ok(Some(json!(true)))));
            while !backlog.catch_up(&mut verdicts, wanted(), far_deadline(), allow).await {}
            assert_eq!(verdicts[&DIGEST], if is_retried { Ok(true) } else { Err(fault) });
        }
    }

    #[tokio::test]
    async fn a_program_that_never_ends_is_not_waited_for_again() {
        let task = tokio::spawn(std::future::pending());
        let program = wanted().remove(&DIGEST).flatten().unwrap().program;
        let mut backlog =
            Backlog { running: Some(Running { digest: DIGEST, program, task }), ..Backlog::default() };
        let mut verdicts = Verdicts::new();
        assert!(!backlog.catch_up(&mut verdicts, wanted(), None, |_| panic!("it is started twice")).await);
        assert!(verdicts.is_empty());
    }
}
