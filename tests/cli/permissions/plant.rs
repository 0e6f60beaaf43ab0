//! Ways to put one anomaly at a random place in a history. Each gives none if the place that it drew does not suit.

use highwater_checker::Kind;
use highwater_history::*;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand_chacha::ChaCha8Rng;

use super::events::{History, Stored, Transaction};

const STRANGER: ClientId = 1_000_000;

pub type Plant = fn(&History, &mut ChaCha8Rng) -> Option<Planted>;

pub struct Planted {
    pub entries: Vec<Entry>,
    pub kind: Kind,
    /// It lies within the scope and the window of some event.
    pub may_be_excused: bool,
    pub place: String,
}

/// The checker takes entries with equal stamps in the order given.
fn insert(entries: &mut Vec<Entry>, t: Stamp, events: impl IntoIterator<Item = Event>) {
    let place = entries.partition_point(|entry| entry.t <= t);
    entries.splice(place..place, events.into_iter().map(|event| Entry { t, event }));
}

fn read_at(history: &History, transaction: &Transaction, t: Stamp, kind: Kind) -> Option<Planted> {
    let value = *transaction.values.first()?;
    let Stored { partition, offset, epoch } = *history.stored.get(&value)?;
    let mut entries = history.entries.clone();
    let poll = Event::Poll {
        client: STRANGER,
        partition,
        broker: None,
        epoch: Some(epoch),
        records: vec![(offset, value)],
    };
    insert(&mut entries, t, [Event::Consumer { client: STRANGER, read_committed: true, group: None }, poll]);
    Some(Planted {
        entries,
        kind,
        may_be_excused: history.may_have_lost(transaction),
        place: format!("record {value} at {t}"),
    })
}

/// At any later time.
pub fn aborted_read(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let transaction = history.transactions.iter().filter(|it| !it.commit).choose(rng)?;
    let is_later = |entry: &&Entry| entry.t > transaction.ended && matches!(entry.event, Event::Poll { .. });
    read_at(history, transaction, history.entries.iter().filter(is_later).choose(rng)?.t, Kind::AbortedRead)
}

pub fn open_read(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let transaction = history.transactions.choose(rng)?;
    let planted = read_at(history, transaction, transaction.asked - 1, Kind::OpenTxnRead)?;
    let may_be_late =
        transaction.commit && history.may_have_repeated_a_request(transaction.client, transaction.began);
    Some(Planted { may_be_excused: planted.may_be_excused || may_be_late, ..planted })
}

pub fn aborted_commit(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let transaction = history.transactions.iter().filter(|it| it.commit).choose(rng)?;
    let marker_of =
        |value| history.stored.get(value).and_then(|it| Some((it.partition, history.marker_after(*it)?)));
    let markers: Vec<_> = transaction.values.iter().map(marker_of).collect::<Option<_>>()?;
    let mut entries = history.entries.clone();
    for entry in &mut entries {
        if let Event::FinalMarker { partition, offset, commit, .. } = &mut entry.event {
            *commit &= !markers.contains(&(*partition, *offset));
        }
    }
    let may_be_excused = history.may_have_lost(transaction)
        || history.may_have_repeated_a_request(transaction.client, transaction.began);
    Some(Planted { entries, kind: Kind::LostWrite, may_be_excused, place: format!("markers {markers:?}") })
}

/// A coordinator that has just shown an acknowledged offset shows none.
pub fn lost_offset(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let answers = history.entries.iter().enumerate().filter_map(|(place, entry)| match &entry.event {
        Event::GroupOffsets { asked, group, offsets, .. } => {
            Some((place, entry.t, *asked, group, offsets[0]))
        }
        _ => None,
    });
    let (place, t, asked, group, shown) = answers.choose(rng)?;
    let (began, client) = history.entries[..place].iter().rev().find_map(|entry| match &entry.event {
        Event::OffsetCommit { client, group: it, offsets, .. } if it == group && offsets.contains(&shown) => {
            Some((entry.t, *client))
        }
        _ => None,
    })?;
    let since = history.entries.iter().filter(|entry| (began..asked).contains(&entry.t));
    let mut outcomes = since.filter_map(|entry| match &entry.event {
        Event::OffsetCommitted { client: it, error } if *it == client => Some(error.is_none()),
        _ => None,
    });
    outcomes.next().filter(|is_acknowledged| *is_acknowledged)?;
    let mut entries = history.entries.clone();
    if let Event::GroupOffsets { offsets, .. } = &mut entries[place].event {
        offsets[0].1 = -1;
    }
    // A coordinator that is being replaced may be out of date.
    let may_be_excused =
        history.coordinator_moved_around(asked, t) || history.coordinator_had_election(began, t);
    Some(Planted { entries, kind: Kind::GroupOffsetLost, may_be_excused, place: format!("{group} at {t}") })
}

fn change_final_logs(
    history: &History,
    of: Partition,
    mut change: impl FnMut(&mut Vec<ReadRecord>),
) -> Vec<Entry> {
    let mut entries = history.entries.clone();
    for entry in &mut entries {
        if let Event::FinalRead { partition, records, .. } = &mut entry.event
            && *partition == of
        {
            change(records);
        }
    }
    entries
}

/// A record and the one after it, both of one leader epoch.
fn neighbours(history: &History, rng: &mut ChaCha8Rng) -> Option<(Value, Stored)> {
    let (&value, &stored) = history.stored.iter().choose(rng)?;
    let is_next = |other: &Stored| {
        (other.partition, other.offset, other.epoch) == (stored.partition, stored.offset + 1, stored.epoch)
    };
    history.stored.values().any(is_next).then_some((value, stored))
}

/// In the place of the record after it. Nothing but a new producer epoch in between allows that.
pub fn duplicate(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let (value, Stored { partition, offset, .. }) = neighbours(history, rng)?;
    let entries = change_final_logs(history, partition, |records| {
        records.iter_mut().filter(|(at, _)| *at == offset + 1).for_each(|(_, it)| *it = value)
    });
    let new_epoch = Event::FinalProducerEpoch { partition, offset: offset + 1 };
    let may_be_excused = history.entries.iter().any(|entry| entry.event == new_epoch);
    Some(Planted { entries, kind: Kind::Duplicate, may_be_excused, place: format!("record {value}") })
}

/// No election takes a record and leaves the one after it.
pub fn hole(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let (value, Stored { partition, offset, epoch }) = neighbours(history, rng)?;
    let was_read = |entry: &Entry| {
        matches!(&entry.event, Event::Poll { partition: of, epoch: it, records, .. }
            if (*of, *it) == (partition, Some(epoch)) && records.contains(&(offset, value)))
    };
    history.entries.iter().find(|entry| was_read(entry))?;
    let entries = change_final_logs(history, partition, |records| records.retain(|(at, _)| *at != offset));
    Some(Planted { entries, kind: Kind::LostRead, may_be_excused: false, place: format!("record {value}") })
}

/// A consumer is given the same records twice.
pub fn step_back(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let Entry { t, event } =
        history.entries.iter().filter(|entry| matches!(entry.event, Event::Poll { .. })).choose(rng)?;
    let Event::Poll { records, .. } = event else { unreachable!() };
    let &(offset, value) = records.last()?;
    let last = *history.stored.get(&value).filter(|stored| stored.offset == offset)?;
    let mut entries = history.entries.clone();
    insert(&mut entries, *t, [event.clone()]);
    let may_be_excused = !history.was_kept_with_margin(last, 0);
    Some(Planted {
        entries,
        kind: Kind::NonmonotonicPoll,
        may_be_excused,
        place: format!("after record {value} at {t}"),
    })
}

/// An output of a transaction is said to be of the same input as the one before it.
pub fn second_output(history: &History, rng: &mut ChaCha8Rng) -> Option<Planted> {
    let transaction =
        history.transactions.iter().filter(|it| it.commit && it.values.len() > 1).choose(rng)?;
    let (mut entries, mut inputs) = (history.entries.clone(), Vec::new());
    for entry in &mut entries {
        if let Event::Send { value, input: Some(input), .. } = &mut entry.event
            && transaction.values[..2].contains(value)
        {
            inputs.push(*input);
            *input = inputs[0];
        }
    }
    let input = *history.stored.get(&inputs[0])?;
    let sends = history.entries.iter().filter_map(|entry| match entry.event {
        Event::Send { value, input, .. } => Some((entry.t, value, input)),
        _ => None,
    });
    let sent_at = sends.clone().find(|(_, value, _)| *value == inputs[0])?.0;
    let may_be_excused = history.may_have_lost(transaction)
        || history.had_election_during(sent_at, transaction.ended)
        || !history.was_kept_with_margin(input, 0)
        || sends.filter(|(.., input)| *input == Some(inputs[0])).count() > 1
        || history.may_have_repeated_a_request(transaction.client, transaction.began);
    Some(Planted {
        entries,
        kind: Kind::DuplicateOutput,
        may_be_excused,
        place: format!("input {}", inputs[0]),
    })
}
