//! Finds in a dead broker's log that the controller lost committed records. The probe of the controller's log misses
//! such a loss if only brokers had fetched them.

use highwater_history::{Event, NodeId, Offset};
use highwater_interfaces::View;

/// The loss that the end of a broker's log shows, unless the history has it already.
pub fn shown_by(log: &str, controllers: &[NodeId], view: &View) -> Option<Event> {
    // In a quorum, the message does not say whose log was short.
    let [node] = *controllers else { return None };
    let (_, offsets) = log.split_once("The leader requested truncation to offset ")?;
    let (log_end, high_watermark) = offsets.split_once(", which is below the current high watermark ")?;
    let committed = high_watermark.strip_prefix("LogOffsetMetadata(offset=")?.split_once(',')?.0;
    let [committed, log_end] = [committed, log_end].map(|text| text.parse::<Offset>().ok());
    let (committed, log_end) = committed.zip(log_end)?;
    (view.metadata_lost_from != Some(log_end)).then_some(Event::MetadataLost { node, committed, log_end })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "[2026-12-31 10:13:48,634] ERROR Encountered fatal fault: Unexpected error in raft IO thread\n\
        org.apache.kafka.common.KafkaException: The leader requested truncation to offset 46, which is below the \
        current high watermark LogOffsetMetadata(offset=47, metadata=Optional.empty)";

    #[test]
    fn a_refused_truncation_shows_what_a_lone_controller_lost() {
        let loss = Event::MetadataLost { node: 101, committed: 47, log_end: 46 };
        assert_eq!(shown_by(LOG, &[101], &View::default()), Some(loss));
        assert_eq!(shown_by(LOG, &[101, 102, 103], &View::default()), None);
        assert_eq!(shown_by(LOG, &[], &View::default()), None);
    }

    #[test]
    fn a_message_that_is_cut_short_shows_nothing() {
        for end in 0..LOG.find(", metadata").unwrap() {
            assert_eq!(shown_by(&LOG[..end], &[101], &View::default()), None);
        }
    }

    #[test]
    fn a_loss_is_recorded_once_however_many_die_of_it() {
        let mut view = View::default();
        view.metadata_lost_from = Some(46);
        assert_eq!(shown_by(LOG, &[101], &view), None);
        view.metadata_lost_from = Some(20);
        assert!(shown_by(LOG, &[101], &view).is_some());
    }
}
