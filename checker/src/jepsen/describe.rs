//! Names an imported history's operations, keys and values for a reader.

use highwater_history::Outcome;
use highwater_history::jepsen::Datum;

use super::facts::{JepsenFacts, KeyId, OpId, Role};
use super::versions::ValueId;
use crate::Example;

const MAX_DATUM_CHARS: usize = 60;
const MAX_LISTED: usize = 5;

impl JepsenFacts {
    pub fn key_name(&self, key: KeyId) -> String {
        shorten(self.key_ids.get(key))
    }

    pub fn value_name(&self, key: KeyId, value: ValueId) -> String {
        shorten(self.versions(key).value(value))
    }

    pub fn value_names(&self, key: KeyId, values: &[ValueId]) -> String {
        list(values.iter().map(|value| self.value_name(key, *value)))
    }

    /// Such as `value 7 (offset 12)`.
    pub fn placed(&self, key: KeyId, value: ValueId) -> String {
        let name = self.value_name(key, value);
        let offsets: Vec<_> = self.versions(key).offsets(value).collect();
        match offsets[..] {
            [] => format!("value {name}"),
            [offset] => format!("value {name} (offset {offset})"),
            _ => format!("value {name} (offsets {})", list(offsets.iter().map(i64::to_string))),
        }
    }

    pub fn op_name(&self, op: OpId) -> String {
        format!("op {}", self[op].index)
    }

    /// Such as `op 12 (process 3, ok)`.
    pub fn op_label(&self, op: OpId) -> String {
        format!("{} ({})", self.op_name(op), self.actor(op))
    }

    pub fn op_summary(&self, op: OpId) -> String {
        let actions = |role, verb, preposition| {
            let accesses = self.accesses(op, role).filter(|(_, values)| !values.is_empty());
            accesses.map(move |(access, values)| {
                let (values, key) = (self.value_names(access.key, values), self.key_name(access.key));
                format!("{verb} {values} {preposition} key {key}")
            })
        };
        let mut actions = actions(Role::Send, "sent", "to").chain(actions(Role::Poll, "polled", "from"));
        let shown: Vec<_> = actions.by_ref().take(MAX_LISTED).collect();
        format!(
            "{}: {}{}",
            self.actor(op),
            shown.join("; "),
            if actions.next().is_some() { "; and more" } else { "" }
        )
    }

    /// An example about one value, whose `detail` names the key and then says `what`.
    pub fn example(&self, key: KeyId, value: ValueId, what: &str) -> Example {
        let versions = self.versions(key);
        Example {
            key: Some(self.key_name(key)),
            offset: versions[value].offset(),
            value: if let Datum::Integer(number) = *versions.value(value) {
                number.try_into().ok()
            } else {
                None
            },
            detail: format!("on key {}, {what}", self.key_name(key)),
            ..Example::default()
        }
    }

    fn actor(&self, op: OpId) -> String {
        let outcome = match self[op].outcome {
            Outcome::Ok => "ok",
            Outcome::Failed => "failed",
            Outcome::Unknown => "outcome unknown",
        };
        format!("process {}, {outcome}", self.process_ids.get(self[op].process))
    }
}

/// The first few, such as `1, 2, 3, 4, 5 and 9 more`.
fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    let more = items.len().saturating_sub(MAX_LISTED);
    let shown = items.take(MAX_LISTED).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

fn shorten(datum: &Datum) -> String {
    // EDN allows a raw line break in a string, which could pass for a line of the summary.
    let text = datum.to_string().replace('\n', "\\n");
    match text.char_indices().nth(MAX_DATUM_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text,
    }
}
