//! The last five batches of each idempotent producer, which tell a retry from a new batch.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Deref;

use highwater_wire::ResponseError;
use highwater_wire::batch::Batch;

pub(super) const REMEMBERED_BATCHES: usize = 5;

/// What is remembered of a batch in the log.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub base_offset: i64,
    pub next_offset: i64,
    pub max_timestamp: i64,
    identity: Identity,
    next_sequence: i32,
}

#[derive(Clone, Copy, PartialEq)]
struct Identity {
    epoch: i16,
    base_sequence: i32,
    last_offset_delta: i32,
}

#[derive(Default)]
struct Producer {
    epoch: i16,
    /// Those of that epoch, oldest first.
    recent: VecDeque<Stored>,
}

#[derive(Default)]
pub(super) struct Producers(BTreeMap<i64, Producer>);

impl Producers {
    pub fn is_fenced(&self, id: i64, epoch: i16) -> bool {
        self.0.get(&id).is_some_and(|producer| epoch < producer.epoch)
    }

    /// Returns the original, if the same batch is already in the log.
    pub fn check(&self, batch: &Batch) -> Result<Option<Stored>, ResponseError> {
        // An unknown producer may start at any sequence.
        let Some(Producer { epoch, recent }) = self.0.get(&batch.producer_id()) else {
            return Ok(None);
        };
        if let Some(original) = recent.iter().find(|old| old.identity == identity(batch)) {
            return Ok(Some(*original));
        }
        let expected = match batch.producer_epoch().cmp(epoch) {
            std::cmp::Ordering::Less => return Err(ResponseError::InvalidProducerEpoch),
            std::cmp::Ordering::Equal => recent.back().map_or(0, |last| last.next_sequence),
            std::cmp::Ordering::Greater => 0,
        };
        if batch.base_sequence() == expected {
            Ok(None)
        } else {
            Err(ResponseError::OutOfOrderSequenceNumber)
        }
    }

    /// Only for a batch with a producer id.
    pub fn record(&mut self, batch: &Batch<&[u8]>) {
        let Producer { epoch, recent } = self.0.entry(batch.producer_id()).or_default();
        *epoch = batch.producer_epoch();
        recent.retain(|old| old.identity.epoch == batch.producer_epoch());
        // Markers and a coordinator's own batches have no sequence.
        if batch.base_sequence() < 0 {
            return;
        }
        if recent.len() == REMEMBERED_BATCHES {
            recent.pop_front();
        }
        recent.push_back(Stored {
            base_offset: batch.base_offset(),
            next_offset: batch.next_offset(),
            max_timestamp: batch.max_timestamp(),
            identity: identity(batch),
            next_sequence: batch.base_sequence().wrapping_add(batch.last_offset_delta()).wrapping_add(1)
                & i32::MAX,
        });
    }
}

fn identity(batch: &Batch<impl Deref<Target = [u8]>>) -> Identity {
    Identity {
        epoch: batch.producer_epoch(),
        base_sequence: batch.base_sequence(),
        last_offset_delta: batch.last_offset_delta(),
    }
}
