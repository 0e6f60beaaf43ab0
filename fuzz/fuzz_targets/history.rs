//! Highwater's own format, through its reader and its checker.

#![no_main]

use highwater_checker::{Checker, Verdict};
use highwater_fuzz::{limit_heap, text};
use highwater_history::{Entry, Event, Header, Reader};

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    text::mutate(data, size, max_size, seed)
});

libfuzzer_sys::fuzz_target!(init: limit_heap(32), |input: &[u8]| {
    let Ok((header, reader)) = Reader::new(input) else { return };
    let lines = input.split(|byte| *byte == b'\n').skip(reader.line() as usize);
    let parsed: Vec<Entry> = lines.filter_map(|line| serde_json::from_slice(line).ok()).collect();
    let read: Vec<Entry> = reader.map_while(Result::ok).collect();
    assert!(parsed.starts_with(&read), "the reader and serde_json disagree");
    if read.len() < parsed.len() {
        // Most mutations spoil a stamp or one line, which would keep all the later lines from the checker.
        check(header.clone(), parsed.into_iter().enumerate().map(restamp));
    }
    check(header, read.into_iter());
});

fn restamp((index, mut entry): (usize, Entry)) -> Entry {
    let t = 10 * (index as u64 + 1);
    if let Event::LogEnds { asked, .. }
    | Event::HighWatermarks { asked, .. }
    | Event::ControllerCurrent { asked } = &mut entry.event
    {
        *asked = t.saturating_sub(entry.t.abs_diff(*asked) % 100);
    }
    Entry { t, ..entry }
}

/// Goes on after an entry that is refused, as a run does.
fn check(header: Header, entries: impl Iterator<Item = Entry>) {
    let mut checker = Checker::new(header);
    let mut has_ended = false;
    for entry in entries {
        has_ended |= checker.push(&entry).is_ok() && matches!(entry.event, Event::End { .. });
    }
    let result = checker.finish();
    assert!(
        result.verdict != Verdict::Pass || (has_ended && result.counts.acknowledged > 0),
        "a vacuous pass"
    );
}
