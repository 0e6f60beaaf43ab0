//! librdkafka tells of an offset reset only in its log. The built-in client turns that line into an event, and so does
//! the reader for a stored history that has the line instead.

use crate::Event;

/// The topic and partition in a line such as `[thrd:main]: orders [2]: offset reset (at offset 42, broker 1) to …`.
pub fn offset_reset_in(line: &str) -> Option<(&str, i32)> {
    let (before, index) = line.split_once("]: offset reset")?.0.rsplit_once(" [")?;
    Some((before.rsplit(' ').next()?, index.parse().ok()?))
}

pub(crate) fn migrate(event: &mut Event) {
    if let Event::ClientError { client, error } = event
        && let Some((topic, index)) = offset_reset_in(error)
    {
        *event = Event::OffsetReset { client: *client, topic: topic.to_owned(), index };
    }
}
