//! Progress and warnings.

use std::fmt::Display;

/// `eprintln!`, but for its panic: a reader of stderr that has gone away must not end a run or its cleanup.
#[macro_export]
macro_rules! note {
    ($($words:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($words)*);
    }};
}

/// A value beside its label, in line with the closing summary.
pub fn row(label: &str, value: impl Display) {
    note!("{label:13}{value}");
}

/// A row of progress, kept to one line whatever `text` holds.
pub fn say(label: &str, text: &str) {
    row(label, text.replace(char::is_control, " "));
}
