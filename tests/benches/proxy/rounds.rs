//! Sends bounded rounds of requests with h2load, and measures the processes that serve them.

use std::any::Any;
use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use postern_tests::{Folder, cpu_time, resident_bytes};

pub(crate) const CLIENTS: usize = 8;
const REQUESTS_PER_CLIENT: usize = 500;
const DEFAULT_ROUNDS: usize = 31;

/// One connection.
#[derive(Clone, Default)]
pub(crate) struct Client {
    pub(crate) host: String,
    pub(crate) authorization: Option<String>,
    /// Each round goes on from where the last one stopped.
    pub(crate) targets: Vec<String>,
}

pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) port: u16,
    pub(crate) clients: Vec<Client>,
    pub(crate) status: u16,
    /// Those whose CPU and memory count.
    pub(crate) process_ids: Vec<u32>,
    pub(crate) servers: Vec<Box<dyn Any>>,
}

/// Times are in microseconds.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) cpu: f64,
    pub(crate) p50: f64,
    pub(crate) p99: f64,
    pub(crate) per_second: f64,
    pub(crate) mebibytes: f64,
}

impl Case {
    /// Fails unless every reply has the case's status.
    pub(crate) fn round(&self, number: usize) -> Sample {
        let (folder, count) = (Folder::with(&[]), self.clients.len() * REQUESTS_PER_CLIENT);
        let commands = self.clients.iter().enumerate().map(|(at, client)| {
            let targets = (0..REQUESTS_PER_CLIENT)
                .map(|next| &client.targets[(number * REQUESTS_PER_CLIENT + next) % client.targets.len()]);
            let urls: String =
                targets.map(|target| format!("http://127.0.0.1:{}{target}\n", self.port)).collect();
            let mut command = Command::new("h2load");
            command.args([
                "--h1",
                "-c1",
                "-T60",
                "-n",
                &REQUESTS_PER_CLIENT.to_string(),
                "-i",
                &folder.write(&format!("{at}.urls"), urls),
            ]);
            command.args([
                "--log-file",
                &folder.file(&format!("{at}.log")),
                "-H",
                &format!(":authority: {}", client.host),
            ]);
            command.args(
                client
                    .authorization
                    .iter()
                    .flat_map(|value| ["-H".to_owned(), format!("authorization: {value}")]),
            );
            command
        });
        let commands: Vec<Command> = commands.collect();
        let cpu = || self.process_ids.iter().map(|id| cpu_time(*id).as_secs_f64()).sum::<f64>();
        let before = cpu();
        let children: Vec<_> = commands
            .into_iter()
            .map(|mut command| command.stdout(Stdio::null()).spawn().expect("h2load is needed"))
            .collect();
        for mut child in children {
            assert!(child.wait().unwrap().success());
        }
        let spent = cpu() - before;

        // A line has the start, the status and the duration.
        let logs: String = (0..self.clients.len())
            .map(|at| std::fs::read_to_string(folder.file(&format!("{at}.log"))).unwrap())
            .collect();
        let replies: Vec<Vec<f64>> =
            logs.lines().map(|line| line.split('\t').map(|field| field.parse().unwrap()).collect()).collect();
        let wrong = replies.iter().find(|reply| reply[1] != f64::from(self.status));
        assert!(
            replies.len() == count && wrong.is_none(),
            "{}: {} replies of {count}, and {wrong:?}",
            self.name,
            replies.len()
        );
        let (latencies, starts) =
            [2, 0].map(|field| Spread::of(replies.iter().map(|reply| reply[field]))).into();
        Sample {
            cpu: spent * 1e6 / count as f64,
            p50: latencies.at(50),
            p99: latencies.at(99),
            per_second: count as f64 * 1e6 / (starts.at(100) - starts.at(0)),
            mebibytes: self.process_ids.iter().map(|id| resident_bytes(*id)).sum::<u64>() as f64
                / f64::from(1 << 20),
        }
    }

    /// Sends every target once. Returns the number of the next round.
    pub(crate) fn warm_up(&self) -> usize {
        let rounds = self.clients[0].targets.len().div_ceil(REQUESTS_PER_CLIENT).max(2);
        (0..rounds).for_each(|number| _ = self.round(number));
        rounds
    }
}

/// Sorted values.
pub(crate) struct Spread(Vec<f64>);

impl Spread {
    pub(crate) fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut values: Vec<f64> = values.collect();
        values.sort_by(f64::total_cmp);
        Self(values)
    }

    pub(crate) fn at(&self, percent: usize) -> f64 {
        self.0[(self.0.len() - 1) * percent / 100]
    }

    /// The median, and the quartiles.
    pub(crate) fn text(&self, decimals: usize) -> String {
        format!("{:.decimals$} ({:.decimals$}–{:.decimals$})", self.at(50), self.at(25), self.at(75))
    }
}

pub(crate) struct Results {
    pub(crate) names: Vec<&'static str>,
    rounds: Vec<BTreeMap<&'static str, Sample>>,
}

impl Results {
    /// Each round has every case, forwards or backwards in turn, so that the machine's drift falls on all alike.
    pub(crate) fn measure(cases: &[Case]) -> Self {
        let mut order: Vec<_> = cases.iter().map(|case| (case, case.warm_up())).collect();
        let count = std::env::var("ROUNDS").map_or(DEFAULT_ROUNDS, |text| text.parse().unwrap());
        let rounds = (0..count).map(|number| {
            order.reverse();
            order.iter().map(|(case, first)| (case.name, case.round(first + number))).collect()
        });
        Self { names: cases.iter().map(|case| case.name).collect(), rounds: rounds.collect() }
    }

    /// A figure that is worked out within each round.
    pub(crate) fn paired(&self, figure: impl Fn(&dyn Fn(&str) -> Sample) -> f64) -> Spread {
        Spread::of(self.rounds.iter().map(|round| figure(&|name| round[name])))
    }
}
