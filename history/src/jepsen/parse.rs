//! The grammar of one operation.

use super::edn::{Cursor, Parsed, Stop};
use super::{Action, Datum, Op, Record, Step, usual};
use crate::Outcome;

#[derive(Clone, Copy)]
enum Function {
    Transact,
    Assign,
    Subscribe,
    Other,
}

/// What an operation's map has shown so far. Its fields come in any order.
#[derive(Default)]
struct Fields {
    index: Option<i64>,
    time: Option<i64>,
    outcome: Option<Option<Outcome>>,
    /// The inner none is the nemesis, or anything else that is no client.
    process: Option<Option<i64>>,
    function: Option<Function>,
    action: Option<Action>,
    /// Where `:value` is, if it came before the fields that say how to read it.
    value_at: Option<usize>,
    rebalance_log_at: Option<usize>,
    seek_to_beginning: bool,
}

/// Reads one map. `ordinal` stands in for a missing `:index`, and the result is none unless a client ran it.
pub fn operation(cursor: &mut Cursor, ordinal: i64) -> Parsed<Option<Op>> {
    cursor.open_map(&"an operation, such as {:type :invoke, :process 0, :f :poll, :value [[:poll]]}")?;
    let mut fields = Fields::default();
    fields.read_usual_start(cursor)?;
    while !cursor.closes(b'}')? {
        fields.read_any(cursor)?;
    }
    let end = cursor.at;
    cursor.at -= 1;
    let outcome = fields.outcome.ok_or(Stop::Expected(&"a :type in this operation"))?;
    let process = fields.process.ok_or(Stop::Expected(&"a :process in this operation"))?;
    let op = match process {
        Some(process) => {
            let (index, time) = (fields.index.filter(|index| *index >= 0).unwrap_or(ordinal), fields.time);
            Some(Op { index, time, process, outcome, action: fields.into_action(cursor)? })
        }
        None => None,
    };
    cursor.at = end;
    Ok(op)
}

impl Fields {
    /// Jepsen prints most maps in one order, and expecting it saves looking each name up.
    #[inline]
    fn read_usual_start(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        if cursor.eat(b":index ") {
            self.index = cursor.optional_integer(&"an integer as :index")?;
        }
        if cursor.eat(b", :time ") {
            self.time = integer_or_other(cursor)?;
        }
        if cursor.eat(b", :type ") {
            self.outcome = Some(outcome(cursor)?);
        }
        if cursor.eat(b", :process ") {
            self.process = Some(integer_or_other(cursor)?);
        }
        if cursor.eat(b", :f ") {
            self.function = Some(function(cursor)?);
        }
        if cursor.eat(b", :value ") {
            self.read_value(cursor)?;
        }
        Ok(())
    }

    fn read_any(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        let name = match cursor.peek()? {
            b':' => cursor.token()?,
            // Most likely the next operation, after one that was never closed.
            b'{' | b'#' | b']' | b')' => return Err(Stop::Expected(&"a field's name or }")),
            _ => cursor.skip().map(|()| &[])?,
        };
        match name {
            b":index" => self.index = cursor.optional_integer(&"an integer as :index")?,
            b":time" => self.time = integer_or_other(cursor)?,
            b":type" if self.outcome.is_none() => self.outcome = Some(outcome(cursor)?),
            b":process" if self.process.is_none() => self.process = Some(integer_or_other(cursor)?),
            b":f" if self.function.is_none() => self.function = Some(function(cursor)?),
            b":value" if self.action.is_none() && self.value_at.is_none() => self.read_value(cursor)?,
            b":type" | b":process" | b":f" | b":value" => {
                cursor.at -= name.len();
                return Err(Stop::Expected(&"each field only once"));
            }
            b":rebalance-log" => {
                self.rebalance_log_at = Some(cursor.at);
                cursor.skip()?;
            }
            b":seek-to-beginning?" => {
                let falsy = |text: &str| text == "false" || text == "nil";
                self.seek_to_beginning = !matches!(cursor.datum()?, Datum::Other(text) if falsy(&text));
            }
            _ => cursor.skip()?,
        }
        Ok(())
    }

    fn read_value(&mut self, cursor: &mut Cursor) -> Parsed<()> {
        if let (Some(function), Some(Some(_))) = (self.function, self.process) {
            self.action = Some(action(cursor, function)?);
            return Ok(());
        }
        self.value_at = Some(cursor.at);
        cursor.skip()
    }

    fn into_action(self, cursor: &mut Cursor) -> Parsed<Action> {
        let function = self.function.ok_or(Stop::Expected(&"an :f in this operation"))?;
        let mut action = match (self.action, self.value_at, function) {
            (Some(action), ..) => action,
            (None, Some(at), _) => {
                cursor.at = at;
                action(cursor, function)?
            }
            (None, None, Function::Other) => Action::Other,
            (None, None, _) => return Err(Stop::Expected(&"a :value in this operation")),
        };
        match (&mut action, self.rebalance_log_at) {
            (Action::Assign { seek_to_beginning, .. }, _) => *seek_to_beginning = self.seek_to_beginning,
            (Action::Transact { rebalanced, .. }, Some(at)) => {
                cursor.at = at;
                rebalance_log(cursor, rebalanced)?;
            }
            _ => {}
        }
        Ok(action)
    }
}

#[inline(always)]
fn integer_or_other(cursor: &mut Cursor) -> Parsed<Option<i64>> {
    Ok(if let Datum::Integer(number) = cursor.datum()? { Some(number) } else { None })
}

#[inline]
fn outcome(cursor: &mut Cursor) -> Parsed<Option<Outcome>> {
    cursor.word(&":invoke, :ok, :fail or :info as :type", |word| match word {
        b":invoke" => Some(None),
        b":ok" => Some(Some(Outcome::Ok)),
        b":fail" => Some(Some(Outcome::Failed)),
        b":info" => Some(Some(Outcome::Unknown)),
        _ => None,
    })
}

#[inline]
fn function(cursor: &mut Cursor) -> Parsed<Function> {
    if cursor.peek()? != b':' {
        return cursor.skip().map(|()| Function::Other);
    }
    Ok(match cursor.token()? {
        b":send" | b":poll" | b":txn" => Function::Transact,
        b":assign" => Function::Assign,
        b":subscribe" => Function::Subscribe,
        _ => Function::Other,
    })
}

fn action(cursor: &mut Cursor, function: Function) -> Parsed<Action> {
    Ok(match function {
        Function::Transact => {
            let mut steps = Vec::new();
            cursor.each(&"a vector of sends and polls as :value", |cursor| step(cursor, &mut steps))?;
            Action::Transact { steps, rebalanced: Vec::new() }
        }
        Function::Assign => Action::Assign { keys: keys(cursor)?, seek_to_beginning: false },
        Function::Subscribe => Action::Subscribe { keys: keys(cursor)? },
        Function::Other => cursor.skip().map(|()| Action::Other)?,
    })
}

fn keys(cursor: &mut Cursor) -> Parsed<Vec<Datum>> {
    let mut keys = Vec::new();
    cursor.each(&"a vector of keys", |cursor| cursor.datum().map(|key| keys.push(key)))?;
    Ok(keys)
}

fn rebalance_log(cursor: &mut Cursor, rebalanced: &mut Vec<Datum>) -> Parsed<()> {
    cursor.each(&"a list of maps as :rebalance-log", |cursor| {
        cursor.open_map(&"a map in :rebalance-log")?;
        while !cursor.closes(b'}')? {
            let name = if cursor.peek()? == b':' { cursor.token()? } else { cursor.skip().map(|()| &[])? };
            if name == b":keys" { keys(cursor).map(|keys| rebalanced.extend(keys)) } else { cursor.skip() }?;
        }
        Ok(())
    })
}

#[inline]
fn step(cursor: &mut Cursor, steps: &mut Vec<Step>) -> Parsed<()> {
    if let Some((send, length)) = usual::send(&cursor.text[cursor.at..]) {
        steps.push(send);
        cursor.at += length;
    } else if !cursor.eat(b"[:poll]") && !cursor.eat(b"[:poll {}]") {
        any_step(cursor, steps)?;
    }
    cursor.eat(b" ");
    Ok(())
}

fn any_step(cursor: &mut Cursor, steps: &mut Vec<Step>) -> Parsed<()> {
    let closer = cursor.open(&"[:send key value] or [:poll]")?;
    let is_send = |word: &[u8]| (word == b":send" || word == b":poll").then_some(word == b":send");
    if !cursor.eat(b":poll ") && cursor.word(&":send or :poll, as in Jepsen's Kafka workload", is_send)? {
        let key = cursor.datum()?;
        let record = if cursor.peek()? == b'[' {
            record(cursor)?
        } else {
            Record { offset: None, value: cursor.datum()? }
        };
        steps.push(Step::Send { key, record });
    } else if cursor.peek()? != closer {
        polled(cursor, steps)?;
    }
    cursor.close(closer, &"the end of this send or poll")
}

fn polled(cursor: &mut Cursor, steps: &mut Vec<Step>) -> Parsed<()> {
    const EXPECTED: &str = "a map from keys to [offset value] pairs after :poll";
    if cursor.peek()? == b'n' {
        return cursor.nil(&EXPECTED);
    }
    let namespace = cursor.open_map(&EXPECTED)?.strip_prefix(b"#:");
    while !cursor.closes(b'}')? {
        let key = match (cursor.datum()?, namespace) {
            (Datum::Other(name), Some(namespace)) if name.starts_with(':') && !name.contains('/') => {
                Datum::Other(format!(":{}/{}", String::from_utf8_lossy(namespace), &name[1..]).into())
            }
            (key, _) => key,
        };
        let mut records = Vec::new();
        cursor.eat(b" ");
        cursor.each(&"a vector of [offset value] pairs", |cursor| {
            match usual::pairs(&cursor.text[cursor.at..], &mut records) {
                0 => records.push(record(cursor)?),
                length => cursor.at += length,
            }
            Ok(())
        })?;
        steps.push(Step::Poll { key, records });
    }
    Ok(())
}

fn record(cursor: &mut Cursor) -> Parsed<Record> {
    let closer = cursor.open(&"an [offset value] pair")?;
    let offset = cursor.optional_integer(&"an offset: nil, or an integer that fits in 64 bits")?;
    let value = cursor.datum()?;
    cursor.close(closer, &"the end of this [offset value] pair")?;
    Ok(Record { offset, value })
}
