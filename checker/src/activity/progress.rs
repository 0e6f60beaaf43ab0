//! The errors that clients of one kind have had since their last success.

use std::collections::{BTreeMap, BTreeSet};

use highwater_history::{ClientId, Stamp};

const MAX_ERRORS: usize = 64;

/// The cluster's condition when an error came. Errors under the earlier variants say more about the real problem.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    BeforeAnyFault,
    /// Clients can still be reporting a fault that is over.
    Recovered,
    Disturbed,
}

/// Ordered so that the greatest is the most informative error, however many others the faults have caused.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Frequency {
    /// It came before any fault, and again afterwards.
    has_persisted: bool,
    while_undisturbed: u64,
    in_all: u64,
    came_first: bool,
}

#[derive(Default)]
pub struct Progress {
    pub worked_at: Option<Stamp>,
    /// Each error's frequency and latest text. The key has only its letters, so errors that differ in numbers match.
    errors: BTreeMap<String, (Frequency, String)>,
    /// The number of errors since the last fault was healed.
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

    pub fn fail(&mut self, t: Stamp, error: &str, condition: Condition) {
        (self.late_errors, self.last_error_at) = (self.late_errors + 1, t);
        self.note(error, condition);
    }

    /// Records an error's text without counting it as another failure.
    pub fn note(&mut self, error: &str, condition: Condition) {
        let letters = error.chars().filter(|it| it.is_alphabetic()).collect();
        if self.errors.len() < MAX_ERRORS || self.errors.contains_key(&letters) {
            let (count, wording) = self.errors.entry(letters).or_default();
            count.came_first |= condition == Condition::BeforeAnyFault;
            count.has_persisted = count.came_first && condition != Condition::BeforeAnyFault;
            count.while_undisturbed += u64::from(condition != Condition::Disturbed);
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
pub struct OpenClients {
    open: BTreeSet<ClientId>,
    /// When the last one was closed, and whether it crashed.
    last_closed: Option<(Stamp, bool)>,
    /// A fault has begun since the last one was closed.
    pub missed_a_fault: bool,
}

impl OpenClients {
    pub fn open(&mut self, client: ClientId) {
        self.open.insert(client);
        (self.last_closed, self.missed_a_fault) = (None, false);
    }

    pub fn close(&mut self, t: Stamp, client: ClientId, crashed: bool) {
        if self.open.remove(&client) && self.open.is_empty() {
            self.last_closed = Some((t, crashed));
        }
    }

    pub fn fault(&mut self) {
        self.missed_a_fault = self.last_closed.is_some();
    }

    /// When the last one crashed, if no other was opened afterwards.
    pub fn crashed_at(&self) -> Option<Stamp> {
        self.last_closed.filter(|(_, crashed)| *crashed).map(|(at, _)| at)
    }
}
