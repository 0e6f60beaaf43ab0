//! The last five batches of each idempotent producer, which tell a retry from a new batch.

use std::collections::{BTreeMap, VecDeque};

use highwater_wire::ResponseError;
use highwater_wire::batch::Batch;

const REMEMBERED_BATCHES: usize = 5;

pub(crate) enum Sequence {
    New,
    /// The same batch is already in the log.
    Duplicate(Batch),
}

/// Each producer's batches are from its latest epoch, oldest first.
#[derive(Default)]
pub(super) struct Producers(BTreeMap<i64, VecDeque<Batch>>);

impl Producers {
    pub fn check(&self, batch: &Batch) -> Result<Sequence, ResponseError> {
        // An unknown producer may start at any sequence.
        let Some((recent, last)) = self.0.get(&batch.producer_id()).and_then(|all| Some((all, all.back()?)))
        else {
            return Ok(Sequence::New);
        };
        if let Some(original) = recent.iter().find(|old| identity(old) == identity(batch)) {
            return Ok(Sequence::Duplicate(original.clone()));
        }
        let expected = match batch.producer_epoch().cmp(&last.producer_epoch()) {
            std::cmp::Ordering::Less => return Err(ResponseError::InvalidProducerEpoch),
            std::cmp::Ordering::Equal => last.base_sequence().wrapping_add(last.record_count()) & i32::MAX,
            std::cmp::Ordering::Greater => 0,
        };
        if batch.base_sequence() == expected {
            Ok(Sequence::New)
        } else {
            Err(ResponseError::OutOfOrderSequenceNumber)
        }
    }

    pub fn record(&mut self, batch: &Batch) {
        if batch.producer_id() < 0 {
            return;
        }
        let recent = self.0.entry(batch.producer_id()).or_default();
        recent.retain(|old| old.producer_epoch() == batch.producer_epoch());
        if recent.len() == REMEMBERED_BATCHES {
            recent.pop_front();
        }
        recent.push_back(batch.clone());
    }
}

fn identity(batch: &Batch) -> (i16, i32, i32) {
    (batch.producer_epoch(), batch.base_sequence(), batch.last_offset_delta())
}
