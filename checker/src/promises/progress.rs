//! How clients of one kind have fared since they last got any work done.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Stamp};

const MAX_ERRORS: usize = 64;

/// When an error came, from the most telling time to the least.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weather {
    BeforeAnyFault,
    /// Clients can still be reporting a fault that is over.
    Calm,
    Disturbed,
}

/// The greatest is the error that says most, however many others the faults have brought.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frequency {
    /// It came before any fault, and again afterwards.
    has_persisted: bool,
    while_calm: u64,
    in_all: u64,
    came_first: bool,
}

#[derive(Default)]
pub struct Progress {
    pub worked_at: Option<Stamp>,
    /// By their letters alone, since errors differ in their numbers: how often each came, and its latest wording.
    errors: BTreeMap<String, (Frequency, String)>,
    /// Those since the last fault was healed.
    pub late_errors: u64,
    pub last_error_at: Stamp,
}

impl Progress {
    pub fn succeed(&mut self, t: Stamp) {
        (self.worked_at, self.late_errors) = (Some(t), 0);
        if !self.errors.is_empty() {
            self.errors.clear();
        }
    }

    pub fn fail(&mut self, t: Stamp, error: &str, weather: Weather) {
        (self.late_errors, self.last_error_at) = (self.late_errors + 1, t);
        self.note(error, weather);
    }

    /// An error that is no further setback.
    pub fn note(&mut self, error: &str, weather: Weather) {
        let letters = error.chars().filter(|it| it.is_alphabetic()).collect();
        if self.errors.len() < MAX_ERRORS || self.errors.contains_key(&letters) {
            let (count, wording) = self.errors.entry(letters).or_default();
            count.came_first |= weather == Weather::BeforeAnyFault;
            count.has_persisted = count.came_first && weather != Weather::BeforeAnyFault;
            count.while_calm += u64::from(weather != Weather::Disturbed);
            count.in_all += 1;
            error.clone_into(wording);
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &(Frequency, String)> {
        self.errors.values()
    }
}

/// Whether any client of one kind is left.
#[derive(Default)]
pub struct Presence {
    open: BTreeSet<ClientId>,
    /// When the last one was closed, and whether it crashed.
    deserted: Option<(Stamp, bool)>,
    /// A fault has begun since.
    pub missed_a_fault: bool,
}

impl Presence {
    pub fn open(&mut self, client: ClientId) {
        self.open.insert(client);
        (self.deserted, self.missed_a_fault) = (None, false);
    }

    pub fn close(&mut self, t: Stamp, client: ClientId, crashed: bool) {
        if self.open.remove(&client) && self.open.is_empty() {
            self.deserted = Some((t, crashed));
        }
    }

    pub fn fault(&mut self) {
        self.missed_a_fault = self.deserted.is_some();
    }

    /// When the last one crashed, if none came after it.
    pub fn crashed_at(&self) -> Option<Stamp> {
        self.deserted.filter(|(_, crashed)| *crashed).map(|(at, _)| at)
    }
}
