//! Jepsen's format, through its reader and its checker.

#![no_main]

use highwater_checker::{JepsenChecker, JepsenOptions, SubVia, Verdict};
use highwater_fuzz::{limit_heap, text};
use highwater_history::jepsen::Reader;

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    text::mutate(data, size, max_size, seed)
});

libfuzzer_sys::fuzz_target!(init: limit_heap(32), |input: &[u8]| {
    let mut options = JepsenOptions::default();
    options.ww_deps = input.len() & 1 == 0;
    options.sub_via = (input.len() & 2 == 0).then(|| vec![SubVia::Subscribe]);
    let mut checker = JepsenChecker::new(options);
    let mut reader = Reader::new(input);
    for op in reader.by_ref().map_while(Result::ok) {
        checker.push(&op);
    }
    let result = checker.finish(reader.is_cut_short());
    assert!(result.verdict != Verdict::Pass || !reader.is_cut_short(), "a file that was cut short passes");
});
