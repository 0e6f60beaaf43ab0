//! Small histories with known answers. Most checks have a case that must be found, and the nearest case that a
//! correct Kafka can produce.

mod content;
mod cycles;
mod losses;
mod order;
mod story;
mod verdicts;
mod watermark;
