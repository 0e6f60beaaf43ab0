//! A log file that never holds a secret, and never outgrows its limit.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::hidden::scrub_bytes;

const LIMIT_BYTES: usize = 32 << 20;
/// A line is held back until it ends, since a secret may be cut between two writes. This is the most that is held.
const LONGEST_LINE_BYTES: usize = 1 << 20;
/// How much of a longer line is still held back.
const HELD_BYTES: usize = 64 << 10;

/// At its limit it keeps the first quarter and the last, with a line between them that says how much was cut.
///
/// The file is safe to share at every moment, so it does not matter how the process ends.
pub struct Log {
    file: File,
    limit: usize,
    length: usize,
    /// Where the first quarter ends.
    start_length: usize,
    /// The length of the line that says how much was cut.
    notice_length: usize,
    cut_bytes: u64,
    unfinished: Vec<u8>,
}

impl Log {
    /// The file must be empty, and open for reading and for writing at any place.
    pub fn new(file: File) -> Self {
        Self::with_limit(file, LIMIT_BYTES)
    }

    fn with_limit(file: File, limit: usize) -> Self {
        Self {
            file,
            limit,
            length: 0,
            start_length: 0,
            notice_length: 0,
            cut_bytes: 0,
            unfinished: Vec::new(),
        }
    }

    /// Adds a line of Highwater's own. It goes before a line that is still held back.
    pub fn mark(&mut self, line: &str) -> io::Result<()> {
        self.append(format!("{line}\n").as_bytes())
    }

    /// Call this when a program has ended, so that the next one begins on a new line.
    pub fn end_line(&mut self) -> io::Result<()> {
        if self.unfinished.is_empty() { Ok(()) } else { self.write_all(b"\n") }
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        for piece in bytes.chunks(self.limit / 4) {
            if self.length + piece.len() > self.limit {
                self.cut()?;
            }
            self.file.write_all_at(piece, self.length as u64)?;
            self.length += piece.len();
        }
        Ok(())
    }

    fn cut(&mut self) -> io::Result<()> {
        let mut quarter = vec![0; self.limit / 4];
        if self.cut_bytes == 0 {
            self.file.read_exact_at(&mut quarter, 0)?;
            self.start_length = quarter.iter().rposition(is_newline).map_or(quarter.len(), |at| at + 1);
        }
        let from = self.length - quarter.len();
        self.file.read_exact_at(&mut quarter, from as u64)?;
        let end = &quarter[quarter.iter().position(is_newline).map_or(0, |at| at + 1)..];
        self.cut_bytes += (self.length - end.len() - self.start_length - self.notice_length) as u64;
        let notice = format!(
            "\nHIGHWATER cut {} bytes here, to keep this log under {} MiB\n\n",
            self.cut_bytes,
            self.limit >> 20
        );
        self.file.write_all_at(&[notice.as_bytes(), end].concat(), self.start_length as u64)?;
        self.notice_length = notice.len();
        self.length = self.start_length + notice.len() + end.len();
        self.file.set_len(self.length as u64)
    }
}

fn is_newline(byte: &u8) -> bool {
    *byte == b'\n'
}

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (lines, rest) = bytes.split_at(bytes.iter().rposition(is_newline).map_or(0, |at| at + 1));
        let mut ready = Vec::new();
        if !lines.is_empty() {
            ready = scrub_bytes(&[&std::mem::take(&mut self.unfinished), lines].concat());
        }
        self.unfinished.extend(rest);
        if self.unfinished.len() > LONGEST_LINE_BYTES {
            let mut line = scrub_bytes(&self.unfinished);
            self.unfinished = line.split_off(line.len().saturating_sub(HELD_BYTES));
            ready.extend(line);
        }
        self.append(&ready).map(|()| bytes.len())
    }

    /// An unfinished line stays held back.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let _ = self.end_line();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(limit: usize, writes: impl IntoIterator<Item = String>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut log = Log::with_limit(file.reopen().unwrap(), limit);
        for text in writes {
            log.write_all(text.as_bytes()).unwrap();
            assert!(file.as_file().metadata().unwrap().len() <= limit as u64);
        }
        drop(log);
        std::fs::read_to_string(file).unwrap()
    }

    #[test]
    fn a_secret_that_comes_in_two_writes_is_blanked() {
        crate::hide("pelican");
        assert_eq!(
            written(1000, ["a peli", "can\npelic", "an"].map(String::from)),
            "a [redacted]\n[redacted]\n"
        );
        let endless = written(LIMIT_BYTES, ["-".repeat(LONGEST_LINE_BYTES) + "peli", "can".to_owned()]);
        assert_eq!(endless.trim_start_matches('-'), "[redacted]\n");
    }

    #[test]
    fn a_long_log_keeps_its_start_and_its_end_and_counts_the_rest() {
        let lines = Vec::from_iter((0..900).map(|number| format!("line {number}\n")));
        let whole = lines.concat();
        for writes in [lines, vec![whole.clone()]] {
            let log = written(1000, writes);
            let (start, rest) = log.split_once("\nHIGHWATER cut ").unwrap();
            let (cut, end) = (rest.split_once(' ').unwrap().0, rest.split_once("\n\n").unwrap().1);
            assert!(start.len() > 200 && whole.starts_with(start), "{log}");
            assert!(end.len() > 200 && end.starts_with("line ") && whole.ends_with(end), "{log}");
            assert_eq!(start.len() + cut.parse::<usize>().unwrap() + end.len(), whole.len());
        }
    }
}
