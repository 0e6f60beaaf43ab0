//! Watches for things that should advance and do not, and runs the controls that tell stuck from slow.
//!
//! It sends no request while all advances, and gives no verdict: `highwater_history::Stalls` says what is proved.

mod control;
mod look;
mod patience;
mod suspects;

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use highwater_history::{Event, Offset, Stamp, Suspect};
use highwater_interfaces::{CONTROL_SUFFIX, World};

use crate::WorkloadPlan;
use crate::probes::{Probes, interval, not_checked};
use look::{Look, Standstill};
use suspects::Progress;

/// Each has its own controls, and more of one kind would only repeat the finding.
const MAX_OF_A_KIND: usize = 3;
const LOOKS_AT_ONCE: usize = 8;
/// How many controls are spread over a long patience.
const CONTROLS_PER_PATIENCE: u32 = 15;

pub struct Watchdog<'a> {
    world: &'a World,
    plan: &'a WorkloadPlan,
    sees_log_ends: bool,
}

/// A suspect that has shown no progress.
struct Waiting {
    progress: Progress,
    since: Stamp,
    /// What its last look found, once it has had one.
    offset: Option<Option<Offset>>,
}

type Watched = BTreeMap<Suspect, Waiting>;

impl<'a> Watchdog<'a> {
    pub fn new(probes: &Probes<'a>) -> Self {
        Self { world: probes.world, plan: probes.plan, sees_log_ends: probes.sees_log_ends() }
    }

    /// Never returns.
    pub async fn watch(&self) {
        if self.plan.shared_from.is_some() {
            not_checked(
                self.world,
                "whether anything is stuck",
                "a control needs a topic of its own".to_owned(),
            );
            return futures::future::pending().await;
        }
        let mut watched = Watched::new();
        loop {
            let shortest_patience = self.investigate(&mut watched).await;
            let pause = self.world.cluster.timeouts().session_timeout / 2;
            self.world
                .clock
                .sleep(pause.max(shortest_patience.unwrap_or_default() / CONTROLS_PER_PATIENCE))
                .await;
        }
    }

    /// Returns once all that is waiting now has advanced, or has had its controls. Call it with every fault healed.
    pub async fn settle(&self) {
        let (world, mut waiting) = (self.world, Watched::new());
        if self.plan.shared_from.is_some() {
            return;
        }
        self.add_suspects(&mut waiting, |_| true);
        let deadline = world.clock.now() + world.cluster.timeouts().max_wait + self.longest_grace() * 2;
        loop {
            self.look_at(&mut waiting, |_, _| true).await;
            let Some(suspect) = waiting.keys().find(|it| !self.is_decided(it)) else { break };
            if world.clock.now() > deadline {
                let (step, problem) =
                    ("the last check".to_owned(), format!("it cannot be told whether {suspect}"));
                world.journal.record(Event::StepFailed { step, problem });
                break;
            }
            world.clock.sleep(interval(world)).await;
            world.journal.until(|view| view.stalls.open().next().is_none()).await;
            self.drop_advanced(&mut waiting);
        }
        world.journal.until(|view| view.stalls.open().next().is_none()).await;
    }

    /// It has had its controls, or others have that stand for it.
    fn is_decided(&self, suspect: &Suspect) -> bool {
        let view = self.world.journal.view();
        let decided = view.stalls.current.iter().filter(|(_, stall)| !stall.is_open()).map(|(it, _)| it);
        decided.clone().any(|it| it == suspect) || is_crowded_out(suspect, decided)
    }

    /// One round of looks and controls. Returns the shortest patience among the suspects that had one.
    async fn investigate(&self, watched: &mut Watched) -> Option<Duration> {
        let journal = &self.world.journal;
        self.drop_advanced(watched);
        let is_whole = self.is_cluster_whole();
        self.add_suspects(watched, |suspect| is_whole || suspect.is_of_cluster());
        let now = journal.stamp();
        let is_overdue =
            |suspect: &Suspect, it: &Waiting| Duration::from_nanos(now - it.since) >= self.grace(suspect);
        let mut stalled = self.look_at(watched, is_overdue).await;
        self.drop_advanced(watched);
        stalled.retain(|(suspect, _)| watched.contains_key(suspect));
        stalled.sort_by_key(|(suspect, _)| {
            (rank(suspect), !journal.view().stalls.current.contains_key(suspect))
        });
        let stalled = stalled.into_iter().fold(Vec::<(Suspect, Look)>::new(), |mut chosen, next| {
            if !is_crowded_out(&next.0, chosen.iter().map(|(suspect, _)| suspect)) {
                chosen.push(next);
            }
            chosen
        });
        let reported = Vec::from_iter(journal.view().stalls.current.keys().cloned());
        for what in reported.into_iter().filter(|it| stalled.iter().all(|(suspect, _)| suspect != it)) {
            journal.record(Event::StallOver { what });
        }
        let reports =
            stalled.into_iter().map(|(suspect, look)| self.report(watched[&suspect].since, suspect, look));
        join_all(reports).await.into_iter().flatten().min()
    }

    /// Records the look and, unless the matter is decided, runs a control. Returns the patience if it did.
    async fn report(&self, since: Stamp, what: Suspect, look: Look) -> Option<Duration> {
        let (journal, patience) = (&self.world.journal, self.patience(&what));
        let known = journal.view().stalls.current.get(&what).cloned();
        if known.as_ref().is_some_and(|stall| !stall.is_open()) {
            return None;
        }
        let patience_ms = patience.as_millis() as u64;
        let stalled =
            |offset, problem| Event::Stalled { what: what.clone(), since, offset, problem, patience_ms };
        let Standstill { offset, problem, nodes } = match look {
            Ok(standstill) => standstill,
            Err(why) => {
                journal
                    .record(Event::Control { what: what.clone(), error: Some("none can be run".to_owned()) });
                journal.record(stalled(known.and_then(|it| it.offset), format!("{why:#}")));
                return Some(patience);
            }
        };
        journal.record(stalled(offset, problem));
        let number = journal.view().stalls.current[&what].is_open().then_some(journal.view().stalls.looks)?;
        let error = self.control(&what, number, &nodes).await.err().map(|error| format!("{error:#}"));
        journal.record(Event::Control { what, error });
        Some(patience)
    }

    fn add_suspects(&self, watched: &mut Watched, is_wanted: impl Fn(&Suspect) -> bool) {
        let since = self.world.journal.stamp();
        for (suspect, progress) in self.suspects().into_iter().filter(|(suspect, _)| is_wanted(suspect)) {
            watched.entry(suspect).or_insert(Waiting { progress, since, offset: None });
        }
    }

    fn drop_advanced(&self, watched: &mut Watched) {
        if !watched.is_empty() {
            let (suspects, changed_at) = (self.suspects(), self.world.journal.view().faults_changed_at);
            watched
                .retain(|suspect, it| it.since > changed_at && suspects.get(suspect) == Some(&it.progress));
        }
    }

    /// Asks the brokers about the chosen ones, and drops those that are well or have moved. Returns those that stand
    /// where their last look found them, or of which nothing can be told.
    async fn look_at(
        &self,
        watched: &mut Watched,
        is_chosen: impl Fn(&Suspect, &Waiting) -> bool,
    ) -> Vec<(Suspect, Look)> {
        let chosen =
            watched.iter().filter(|(suspect, it)| is_chosen(suspect, it)).map(|(suspect, _)| suspect.clone());
        let looks = futures::stream::iter(chosen).map(async |suspect| {
            let look = self.look(&suspect).await.transpose();
            (suspect, look)
        });
        let mut unmoved = Vec::new();
        for (suspect, look) in looks.buffered(LOOKS_AT_ONCE).collect::<Vec<_>>().await {
            match (look, watched[&suspect].offset) {
                (Some(Err(why)), _) => unmoved.push((suspect, Err(why))),
                (Some(Ok(now)), Some(before)) if now.offset == before => unmoved.push((suspect, Ok(now))),
                (Some(Ok(now)), None) => {
                    _ = watched.entry(suspect).and_modify(|it| it.offset = Some(now.offset))
                }
                _ => _ = watched.remove(&suspect),
            }
        }
        unmoved
    }
}

/// One that is stuck holds up all those of a higher rank.
fn rank(suspect: &Suspect) -> u8 {
    match suspect {
        _ if suspect.is_of_cluster() => 0,
        Suspect::Coordinator { .. } => 1,
        _ => 2,
    }
}

/// One of the `others` holds it up, or enough of them are of its kind.
fn is_crowded_out<'a>(suspect: &Suspect, mut others: impl Iterator<Item = &'a Suspect> + Clone) -> bool {
    others.clone().filter(|other| discriminant(*other) == discriminant(suspect)).count() >= MAX_OF_A_KIND
        || others.any(|other| rank(other) < rank(suspect))
}
