//! Makes a shard's runs, several at a time, until they are done or something ends the campaign.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use highwater_nemesis::Style;
use highwater_report::campaign::{CampaignResult, Outcome, State};
use highwater_runner::interrupt::Interrupt;
use highwater_runner::scenario::Scenario;
use highwater_runner::stderr::say;

use super::attempt::{self, Tried};
use super::log::{CampaignLog, Part, Progress};
use super::pool::Pool;
use super::publish::Publisher;
use super::record::{Attempt, RUNS_FOLDER, Record};
use super::steering::Steering;
use super::{CampaignFolder, Plan};

/// How soon a signal or the time limit is noticed.
const TICK: Duration = Duration::from_millis(50);

/// A shard of a campaign that is ready to run.
pub struct Campaign<'a> {
    pub plan: &'a Plan,
    /// One for each of the plan's configurations.
    pub scenarios: &'a [Scenario],
    pub shard: u32,
    pub jobs: usize,
    pub fail_fast: bool,
    pub folder: &'a CampaignFolder,
}

/// Goes on from `stored`, if that is the same campaign.
pub fn run(campaign: &Campaign, stored: Option<CampaignLog>) -> Result<CampaignResult> {
    let log = resume(campaign, stored)?;
    let interrupt = Interrupt::on_signals()?;
    campaign.folder.store(&log)?;
    let mut scheduler = Scheduler::new(campaign, log);
    scheduler.publish()?;
    scheduler.make_runs(&interrupt);
    scheduler.publish()
}

fn resume(campaign: &Campaign, stored: Option<CampaignLog>) -> Result<CampaignLog> {
    let Campaign { plan, shard, folder, .. } = *campaign;
    let mut part = Part {
        shard,
        state: State::Running,
        problem: None,
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
        milliseconds: 0,
        milliseconds_of_limit: 0,
        cut_short: 0,
    };
    // A campaign that never got a result, as after a setting that the broker refused, leaves nothing to protect.
    let left = std::fs::read_dir(folder.path().join(RUNS_FOLDER)).into_iter().flatten().flatten();
    let mut results = left.filter_map(|entry| attempt::left_in(&entry.path()));
    let Some(stored) = stored.filter(|stored| stored.records().len() > 0 || results.next().is_some()) else {
        return Ok(CampaignLog::new(plan.clone(), vec![part], false));
    };
    let (shown, before) = (folder.path().display(), &stored.manifest.parts[0]);
    ensure!(!stored.manifest.merged, "{shown} holds a report on merged shards; choose another --out");
    if let Some(difference) = plan.difference(stored.plan()) {
        bail!("{shown} holds a different campaign: {difference}. Choose another --out");
    }
    ensure!(before.shard == shard, "{shown} holds shard {}; give each shard its own --out", before.shard);
    let needed = stored.records().next_back().map_or(0, |last| last.attempt.index + 1);
    ensure!(
        plan.runs.is_none_or(|runs| runs >= needed),
        "{shown} holds a longer campaign, with {needed} runs so far; raise --runs, or choose another --out"
    );
    (part.started, part.milliseconds) = (before.started, before.milliseconds);
    if matches!(before.state, State::Running | State::Cancelled) {
        part.milliseconds_of_limit = before.milliseconds_of_limit;
    }
    let mut log = CampaignLog::new(plan.clone(), vec![part], false);
    stored.records().try_for_each(|record| log.add(record.clone()))?;
    let finished = log.runs().filter(|run| matches!(run, Progress::Finished { .. })).count();
    say("Resuming", &format!("runs that had finished, and are not made again: {finished}"));
    Ok(log)
}

/// Decides which run to make next, and when to stop. A resumed campaign gets a new one.
struct Scheduler<'a> {
    campaign: &'a Campaign<'a>,
    log: CampaignLog,
    publisher: Publisher<'a>,
    start: Instant,
    /// The shard as earlier processes left it.
    before: Part,
    /// Configurations whose settings a cluster has accepted.
    proven: BTreeSet<usize>,
    /// Configurations that have a run, finished or under way.
    begun: BTreeSet<usize>,
    has_failure: bool,
    steering: Steering,
    /// The last run of earlier processes.
    resumed_at: Option<u64>,
}

impl<'a> Scheduler<'a> {
    fn new(campaign: &'a Campaign, log: CampaignLog) -> Self {
        let tested = log.records().filter(|record| record.counts.sent > 0);
        let proven = tested.map(|record| record.attempt.configuration).collect();
        let begun = log.records().map(|record| record.attempt.configuration).collect();
        let has_failure = log.records().any(|record| record.outcome(campaign.plan) == Outcome::Failed);
        let (before, publisher) = (log.manifest.parts[0].clone(), Publisher::new(campaign.folder));
        let resumed_at = log.records().map(|record| record.attempt.index).max();
        Self {
            campaign,
            log,
            publisher,
            start: Instant::now(),
            before,
            proven,
            begun,
            has_failure,
            steering: Steering::default(),
            resumed_at,
        }
    }

    fn make_runs(&mut self, interrupt: &Interrupt) {
        let Campaign { plan, scenarios, shard, jobs, folder, .. } = *self.campaign;
        let [stopping_real, stopping_simulated] = &[false; 2].map(AtomicBool::new);
        let (mut indexes, mut retries) = (plan.indexes(shard), Vec::new());
        std::thread::scope(|scope| {
            let mut pool = Pool::new(scope);
            loop {
                if let Some(state) = self.reason_to_stop(interrupt) {
                    self.stop(state, pool.running);
                }
                let stopped = self.part().state != State::Running;
                stopping_real.store(stopped, Ordering::SeqCst);
                // Only a whole run replays exactly, and a simulated one soon ends by itself.
                let can_wait = self.part().state == State::FailFast && !self.is_out_of_time();
                stopping_simulated.store(stopped && !can_wait, Ordering::SeqCst);
                while !stopped && pool.running < jobs {
                    let due = |index| self.due(index).filter(|attempt| self.is_worth_making(*attempt));
                    let Some(next) = retries.pop().or_else(|| indexes.find_map(due)) else { break };
                    pool.start(move || {
                        let scenario = &scenarios[next.configuration];
                        let is_simulated = scenario.target().is_simulated();
                        let stopping = if is_simulated { stopping_simulated } else { stopping_real };
                        let should_stop = || stopping.load(Ordering::SeqCst) || interrupt.was_raised();
                        (next, attempt::make(next, plan, scenario, folder.path(), &should_stop))
                    });
                }
                if pool.running == 0 {
                    break;
                }
                if let Some((attempt, tried)) = pool.next(TICK) {
                    match tried.and_then(|tried| self.take(attempt, tried)) {
                        Ok(true) => retries.extend(self.due(attempt.index)),
                        Ok(false) => {}
                        Err(error) => self.halt(&error),
                    }
                }
                if self.publisher.is_due(&self.log)
                    && let Err(error) = self.publish()
                {
                    self.halt(&error);
                }
            }
        });
        if plan.indexes(shard).all(|index| self.due(index).is_none()) && self.part().problem.is_none() {
            self.part().state = State::Finished;
        }
    }

    fn part(&mut self) -> &mut Part {
        &mut self.log.manifest.parts[0]
    }

    /// The attempt that a run still needs.
    fn due(&self, index: u64) -> Option<Attempt> {
        let plan = self.campaign.plan;
        match self.log.progress(index) {
            Progress::NotTried => {
                let configuration = plan.configuration_of(index);
                Some(Attempt { index, retry: false, seed: plan.seed + index, configuration })
            }
            Progress::AwaitsRetry(first) => Some(Attempt { retry: true, ..first.attempt }),
            Progress::Finished { .. } => None,
        }
    }

    /// A campaign of a given number of runs makes them all, so that it is the same campaign every time. Steering
    /// never passes over a configuration's first.
    fn is_worth_making(&mut self, attempt: Attempt) -> bool {
        if self.begun.insert(attempt.configuration) || attempt.retry || !self.steers(attempt) {
            return true;
        }
        Some(attempt.index) > self.resumed_at && self.steering.takes(Style::of_seed(attempt.seed))
    }

    fn steers(&self, attempt: Attempt) -> bool {
        self.campaign.plan.runs.is_none() && self.campaign.scenarios[attempt.configuration].explores()
    }

    fn reason_to_stop(&self, interrupt: &Interrupt) -> Option<State> {
        if interrupt.was_raised() {
            Some(State::Cancelled)
        } else if self.campaign.fail_fast && self.has_failure {
            Some(State::FailFast)
        } else {
            self.is_out_of_time().then_some(State::TimeLimit)
        }
    }

    fn is_out_of_time(&self) -> bool {
        let spent = Duration::from_millis(self.before.milliseconds_of_limit) + self.start.elapsed();
        self.campaign.plan.time_limit.is_some_and(|limit| spent >= limit.0)
    }

    /// The first reason stands.
    fn stop(&mut self, state: State, running: usize) {
        if self.part().state != State::Running {
            return;
        }
        self.part().state = state;
        if running > 0 {
            let again = if state == State::Cancelled { " (Ctrl-C again to quit)" } else { "" };
            say("Stopping", &format!("{state}: healing and checking the runs under way{again}"));
        }
        // Whoever cancels may not wait for the runs to heal.
        if state == State::Cancelled
            && let Err(error) = self.publish()
        {
            self.halt(&error);
        }
    }

    fn halt(&mut self, error: &anyhow::Error) {
        self.part().state = State::Halted;
        self.part().problem.get_or_insert_with(|| format!("{error:#}"));
    }

    /// False if there was nothing to record.
    fn take(&mut self, attempt: Attempt, tried: Tried) -> Result<bool> {
        let plan = self.campaign.plan;
        let mut record = match tried {
            Tried::Recorded(record) => *record,
            Tried::CutShort => {
                self.part().cut_short += 1;
                return Ok(false);
            }
            // The same settings have worked, so this is a broker that was slow to start, or the like.
            Tried::Refused(error) if self.proven.contains(&attempt.configuration) => {
                Record::without_verdict(attempt, vec![format!("{error:#}")])
            }
            Tried::Refused(error) => {
                let name = &plan.configurations[attempt.configuration].name;
                return Err(error.context(format!("cannot run {name} with seed {}", attempt.seed)));
            }
        };
        let states = std::mem::take(&mut record.states);
        if self.steers(attempt) {
            self.steering.learn(Style::of_seed(attempt.seed), &states, record.milliseconds);
        }
        if record.counts.sent > 0 {
            self.proven.insert(attempt.configuration);
        }
        self.has_failure |= record.outcome(plan) == Outcome::Failed;
        self.publisher.announce(&record, plan);
        let appended = self.campaign.folder.append(&record);
        self.log.add(record).and(appended).map(|()| true)
    }

    fn publish(&mut self) -> Result<CampaignResult> {
        let elapsed = self.start.elapsed().as_millis() as u64;
        self.part().milliseconds = self.before.milliseconds.saturating_add(elapsed);
        self.part().milliseconds_of_limit = self.before.milliseconds_of_limit.saturating_add(elapsed);
        self.publisher.publish(&self.log)
    }
}
