//! Watches for things that should advance and do not, and runs the controls that tell stuck from slow.
//!
//! It sends no request while all advances, and gives no verdict: `highwater_history::Stalls` says what is proved.

mod control;
mod look;
mod patience;
mod suspects;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use highwater_history::{Event, Offset, Stamp, Suspect};
use highwater_interfaces::{CONTROL_SUFFIX, World};

use crate::WorkloadPlan;
use crate::probes::{Probes, interval, not_checked};
use look::Look;
use suspects::Progress;

/// Each has its own controls, and more would only repeat the finding.
const MAX_SUSPECTS: usize = 4;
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
            not_checked(self.world, "whether anything is stuck", "a control needs a topic of its own".to_owned());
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
        self.add_suspects(&mut waiting);
        let deadline = world.clock.now() + world.cluster.timeouts().max_wait + self.longest_grace() * 2;
        loop {
            self.look_at(&mut waiting, |_, _| true).await;
            let is_taken_up = {
                let current = &world.journal.view().stalls.current;
                current.len() >= MAX_SUSPECTS || waiting.keys().all(|suspect| current.contains_key(suspect))
            };
            if is_taken_up || world.clock.now() > deadline {
                break;
            }
            world.clock.sleep(interval(world)).await;
            self.drop_advanced(&mut waiting);
        }
        world.journal.until(|view| view.stalls.open().next().is_none()).await;
    }

    /// One round of looks and controls. Returns the shortest patience among the suspects that had one.
    async fn investigate(&self, watched: &mut Watched) -> Option<Duration> {
        let journal = &self.world.journal;
        self.drop_advanced(watched);
        self.add_suspects(watched);
        let now = journal.stamp();
        let is_overdue =
            |suspect: &Suspect, it: &Waiting| Duration::from_nanos(now - it.since) >= self.grace(suspect);
        let mut stalled = self.look_at(watched, is_overdue).await;
        self.drop_advanced(watched);
        stalled.retain(|(suspect, _)| watched.contains_key(suspect));
        // A coordinator that does not work holds up all that comes after it.
        if stalled.first().is_some_and(|(suspect, _)| matches!(suspect, Suspect::Coordinator { .. })) {
            stalled.retain(|(suspect, _)| matches!(suspect, Suspect::Coordinator { .. }));
        }
        stalled.sort_by_key(|(suspect, _)| !journal.view().stalls.current.contains_key(suspect));
        stalled.truncate(MAX_SUSPECTS);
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
        let (journal, Look { offset, problem, nodes }) = (&self.world.journal, look);
        if journal.view().stalls.current.get(&what).is_some_and(|stall| !stall.is_open()) {
            return None;
        }
        let patience = self.patience(&what);
        let patience_ms = patience.as_millis() as u64;
        journal.record(Event::Stalled { what: what.clone(), since, offset, problem, patience_ms });
        let number = journal.view().stalls.current[&what].is_open().then_some(journal.view().stalls.looks)?;
        let error = self.control(&what, number, &nodes).await.err().map(|error| format!("{error:#}"));
        journal.record(Event::Control { what, error });
        Some(patience)
    }

    fn add_suspects(&self, watched: &mut Watched) {
        let since = self.world.journal.stamp();
        for (suspect, progress) in self.suspects() {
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
    /// where their last look found them.
    async fn look_at(
        &self,
        watched: &mut Watched,
        is_chosen: impl Fn(&Suspect, &Waiting) -> bool,
    ) -> Vec<(Suspect, Look)> {
        let chosen =
            watched.iter().filter(|(suspect, it)| is_chosen(suspect, it)).map(|(suspect, _)| suspect.clone());
        let looks = futures::stream::iter(chosen).map(async |suspect| {
            let look = self.look(&suspect).await;
            (suspect, look)
        });
        let mut unmoved = Vec::new();
        for (suspect, look) in looks.buffered(LOOKS_AT_ONCE).collect::<Vec<_>>().await {
            match (look, watched[&suspect].offset) {
                (Some(look), Some(before)) if look.offset == before => unmoved.push((suspect, look)),
                (Some(look), None) => {
                    _ = watched.entry(suspect).and_modify(|it| it.offset = Some(look.offset))
                }
                _ => _ = watched.remove(&suspect),
            }
        }
        unmoved
    }
}
