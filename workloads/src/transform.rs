//! The `exactly-once` workload: each worker reads inputs in a group, and writes one output for each in a
//! transaction that also holds the offsets.

use anyhow::Result;

use crate::crew::Crew;
use crate::groups::{EAGER, Seat};
use crate::transactions::{End, Failed, Transactor};

/// Keeps a worker in this slot. Each lives for a while and then ends in the middle of a transaction. The last one
/// returns once the crew winds down and the inputs have stopped coming.
pub async fn transform<'a>(crew: &'a Crew<'a>, slot: usize) -> Result<()> {
    loop {
        let ((transactor, mut reports), mut seat) = (Transactor::open(crew, slot)?, Seat::take(crew, EAGER)?);
        let end = transactor.during(&mut reports, work(crew, &transactor, &mut seat)).await;
        let crashed = matches!(end, End::Crashed | End::Worked(Ok(Ending::Crash)));
        transactor.close(crashed);
        seat.give_up(crew, crashed).await;
        match end {
            End::Worked(Ok(Ending::Done)) => return Ok(()),
            End::Worked(Err(Failed)) => crew.world.clock.sleep(crew.pace.session_timeout / 5).await,
            _ => {}
        }
    }
}

enum Ending {
    Crash,
    /// After an abort, only a fresh start takes it back to the committed offsets.
    Restart,
    Done,
}

async fn work(crew: &Crew<'_>, transactor: &Transactor<'_>, seat: &mut Seat) -> Result<Ending, Failed> {
    let clock = &crew.world.clock;
    let first_output = crew.topics.partitions_of(1).start;
    transactor.init().await?;
    let (retires_at, mut last_input_at) = (clock.now() + crew.sessions(5, 16), clock.now());
    loop {
        let inputs = seat.poll(crew).await;
        if inputs.is_empty() {
            if crew.is_winding_down.get() && clock.now() > last_input_at + crew.pace.session_timeout {
                return Ok(Ending::Done);
            }
            continue;
        }
        let membership = seat.member.membership().ok_or(Failed)?;
        transactor.begin(Some(seat.client)).await?;
        transactor
            .write(inputs.iter().map(|(partition, value)| (first_output + partition, Some(*value))))
            .await?;
        let retires = clock.now() > retires_at && !crew.is_winding_down.get();
        if retires && crew.one_in(2) {
            return Ok(Ending::Crash);
        }
        transactor.end(!retires, Some((membership, seat.positions.clone()))).await?;
        if retires {
            return Ok(Ending::Restart);
        }
        last_input_at = clock.now();
        clock.sleep(crew.pace.session_timeout / 10).await;
    }
}
