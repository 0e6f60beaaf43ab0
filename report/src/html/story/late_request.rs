//! Finds the EndTxn request that arrived late and ended its producer's next transaction (KAFKA-17754).
//!
//! The checker has already found that this is the cause. The history shows the copy itself only if a `request` fault
//! held it. Otherwise the story shows the latest call that the producer may have retried, marked as inferred.

use highwater_history::FaultId;

use super::producers::{EndCall, Held};
use super::steps::{Role, Step};
use super::transaction::Transaction;
use crate::html::words::verb;

pub struct LateRequest<'a> {
    transaction: &'a Transaction,
    call: &'a EndCall,
}

impl<'a> LateRequest<'a> {
    pub fn among(transactions: &'a [Transaction]) -> Option<Self> {
        let all = transactions.iter().flat_map(|transaction| {
            transaction.retried_calls.iter().map(move |call| Self { transaction, call })
        });
        // A late EndTxn leaves markers of its own kind, on the earliest records. It can also separate a transaction's
        // outputs from its offsets, which the final read does not show.
        let fits = |Self { transaction, call }: &Self| {
            transaction.holds_output || transaction.commits().any(|commit| commit == call.commit)
        };
        all.filter(fits).max_by_key(|it| {
            (it.held().is_some(), it.transaction.commits().next() == Some(it.call.commit), it.call.asked)
        })
    }

    /// The fault that [`Self::steps`] shows.
    pub fn fault(&self) -> Option<FaultId> {
        self.held().map(|held| held.fault)
    }

    pub fn steps(&self) -> Vec<Step> {
        let (client, call, verb) = (self.transaction.client, self.call, verb(self.call.commit));
        let step = |t, label, text| Step::new(t, Role::Context, label, text);
        let mut steps = vec![step(
            call.asked,
            "Earlier txn",
            format!("producer {client} asked to {verb} an earlier transaction"),
        )];
        steps.extend(
            call.retry_cause
                .clone()
                .map(|(t, cause)| step(t, "Retry cause", format!("during that {verb}: {cause}"))),
        );
        steps.extend(call.acknowledged.map(|t| step(t, "Answered", format!("that {verb} was acknowledged"))));
        steps.push(step(
            self.transaction.began,
            "Began",
            format!("producer {client} began this transaction"),
        ));
        if let Some(Held { t, node, released: Some(released), .. }) = self.held() {
            let held = format!("that {verb}’s EndTxn request was held on its way to broker {node}");
            let late = format!("the held {verb} reached broker {node}, during this transaction");
            steps.push(Step::new(t, Role::Cause, "Fault", held));
            steps.push(Step::new(released, Role::Cause, "Late request", late));
        } else {
            let text = format!("a copy of that {verb} may have arrived at any time from here on");
            steps.push(Step::new(self.transaction.began, Role::Loss, "Late request", text).inferred());
        }
        steps
    }

    /// None unless it was released while the transaction was open.
    fn held(&self) -> Option<Held> {
        let Transaction { began, ended, .. } = *self.transaction;
        self.call
            .held
            .filter(|held| held.released.is_some_and(|t| began < t && ended.is_none_or(|end| t < end)))
    }
}
