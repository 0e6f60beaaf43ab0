//! One line of a Jepsen history. Each type displays as the EDN that it is read from.

use std::fmt::{self, Display, Formatter};

use crate::{Offset, Outcome};

/// A key or a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Datum {
    Integer(i64),
    /// Any other EDN value, spelled so that equal values have equal text.
    Other(Box<str>),
}

/// A client's invocation of an operation, or its completion.
#[derive(Clone, Debug, PartialEq)]
pub struct Op {
    /// Its `:index`. [`Reader`](super::Reader) counts from 0 where the file has none.
    pub index: i64,
    /// Nanoseconds since the test began.
    pub time: Option<i64>,
    pub process: i64,
    /// None for an invocation. Jepsen's `:info` is [`Outcome::Unknown`].
    pub outcome: Option<Outcome>,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Action {
    /// `:send`, `:poll` or `:txn`, with the keys that its `:rebalance-log` names.
    Transact {
        steps: Vec<Step>,
        rebalanced: Vec<Datum>,
    },
    Assign {
        keys: Vec<Datum>,
        seek_to_beginning: bool,
    },
    Subscribe {
        keys: Vec<Datum>,
    },
    /// One that no rule looks at, such as `:crash`.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Send {
        key: Datum,
        record: Record,
    },
    /// What one poll returned for one key. A poll that returned no key leaves no step.
    Poll {
        key: Datum,
        records: Vec<Record>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub offset: Option<Offset>,
    pub value: Datum,
}

impl Display for Datum {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self.offset {
            Some(offset) => write!(f, "[{offset} {}]", self.value),
            None => write!(f, "[nil {}]", self.value),
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Send { key, record: Record { offset: None, value: Datum::Integer(value) } } => {
                write!(f, "[:send {key} {value}]")
            }
            Self::Send { key, record } => write!(f, "[:send {key} {record}]"),
            Self::Poll { key, records } => write!(f, "[:poll {{{key} {}}}]", Vector(records)),
        }
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{{:index {}", self.index)?;
        if let Some(time) = self.time {
            write!(f, ", :time {time}")?;
        }
        let kind = match self.outcome {
            None => "invoke",
            Some(Outcome::Ok) => "ok",
            Some(Outcome::Failed) => "fail",
            Some(Outcome::Unknown) => "info",
        };
        write!(f, ", :type :{kind}, :process {}, :f ", self.process)?;
        match &self.action {
            Action::Transact { steps, rebalanced } => {
                let sends = steps.iter().filter(|step| matches!(step, Step::Send { .. })).count();
                match (sends, steps.len() - sends) {
                    (0, 0) if self.outcome == Some(Outcome::Ok) => write!(f, ":poll, :value [[:poll {{}}]]"),
                    (0, 0) => write!(f, ":poll, :value [[:poll]]"),
                    (0, _) => write!(f, ":poll, :value {}", Vector(steps)),
                    (_, 0) => write!(f, ":send, :value {}", Vector(steps)),
                    _ => write!(f, ":txn, :value {}", Vector(steps)),
                }?;
                if !rebalanced.is_empty() {
                    write!(f, ", :rebalance-log [{{:type :assigned, :keys {}}}]", Vector(rebalanced))?;
                }
            }
            Action::Assign { keys, seek_to_beginning } => {
                let seek = if *seek_to_beginning { ", :seek-to-beginning? true" } else { "" };
                write!(f, ":assign, :value {}{seek}", Vector(keys))?;
            }
            Action::Subscribe { keys } => write!(f, ":subscribe, :value {}", Vector(keys))?,
            Action::Other => f.write_str(":crash, :value nil")?,
        }
        f.write_str("}")
    }
}

pub(super) struct Vector<'a, T>(pub &'a [T]);

impl<T: Display> Display for Vector<'_, T> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        f.write_str("[")?;
        for (index, item) in self.0.iter().enumerate() {
            write!(f, "{}{item}", if index == 0 { "" } else { " " })?;
        }
        f.write_str("]")
    }
}
