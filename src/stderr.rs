//! Progress and warnings.

/// `eprintln!`, but for its panic: a reader of stderr that has gone away must not end a run or its tidying.
macro_rules! note {
    ($($words:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($words)*);
    }};
}
