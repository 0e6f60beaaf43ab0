//! The completed operations of an imported history, with keys and values replaced by numbers.

mod gather;

use std::collections::BTreeSet;
use std::ops::Range;

use highwater_history::{Offset, Outcome};

use super::SubVia;
use super::interner::Interner;
use super::versions::{ValueId, Versions};
use gather::Invocation;

/// Operations are numbered in the order in which they completed.
pub type OpId = u32;
pub type KeyId = u32;
pub type ProcessId = u32;

pub struct Operation {
    /// The `:index` of its completion, by which Jepsen names it too.
    pub index: i64,
    pub process: ProcessId,
    /// How many operations had completed when it was invoked.
    pub invoked: OpId,
    pub outcome: Outcome,
    /// It ended ok, or its outcome is unknown and something that it sent was seen.
    pub committed: bool,
    accesses: Range<usize>,
    /// For an assign or a subscribe, whether it asked to go back to the beginning.
    pub reassigns: Option<bool>,
}

/// All that one operation sent to one key, or polled from it, in order.
pub struct Access {
    pub key: KeyId,
    pub role: Role,
    /// The operation's `:rebalance-log` names the key.
    pub rebalanced: bool,
    values: Range<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Send,
    Poll,
    /// An assign or a subscribe named the key.
    Keep,
}

#[derive(Default)]
pub struct JepsenFacts {
    pub key_ids: Interner,
    pub keys: Vec<Versions>,
    pub process_ids: Interner,
    pub operations: Vec<Operation>,
    accesses: Vec<Access>,
    values: Vec<ValueId>,
    /// Each process's latest invocation.
    invocations: Vec<Invocation>,
    /// Sends of unknown outcome, whose offsets count only if they turn out to be committed.
    unconfirmed: Vec<(OpId, KeyId, ValueId, Offset)>,
    /// A reusable buffer for sorting one operation's steps.
    sorted_steps: Vec<(Role, KeyId, usize)>,
    pub sub_via: BTreeSet<SubVia>,
    pub cut_short: bool,
    /// The `:index` of each invocation that never completed.
    pub unfinished: Vec<i64>,
    /// Sends of a value that had already been sent to that key.
    pub resent: u64,
    pub last_time: i64,
}

impl JepsenFacts {
    /// Whether every poll that was made is known.
    pub fn is_whole(&self) -> bool {
        !self.cut_short && self.unfinished.is_empty()
    }

    pub fn ids(&self) -> Range<OpId> {
        0..self.next_id()
    }

    /// One operation's accesses of one role, in order of key, each with its values.
    #[inline]
    pub fn accesses(&self, op: OpId, role: Role) -> impl Iterator<Item = (&Access, &[ValueId])> {
        let accesses =
            self.accesses[self[op].accesses.clone()].iter().filter(move |access| access.role == role);
        accesses.map(|access| (access, &self.values[access.values.clone()]))
    }

    #[inline]
    pub fn versions(&self, key: KeyId) -> &Versions {
        &self.keys[key as usize]
    }

    pub fn each_key(&self) -> impl Iterator<Item = (KeyId, &Versions)> {
        (0..).zip(&self.keys)
    }

    fn next_id(&self) -> OpId {
        OpId::try_from(self.operations.len()).expect("a history has under 2^32 operations")
    }
}

impl std::ops::Index<OpId> for JepsenFacts {
    type Output = Operation;

    #[inline]
    fn index(&self, op: OpId) -> &Operation {
        &self.operations[op as usize]
    }
}
