//! `history.jsonl`: one JSON object a line, written as the run goes.

use std::io::{self, BufRead, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Entry, FORMAT, Header, Stamp};

/// No line that the harness writes comes near this, and it bounds what a stray file can make us hold.
const MAX_LINE_BYTES: u64 = 16 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct Writer<W: Write> {
    out: W,
}

impl<W: Write> Writer<W> {
    /// Writes the header and flushes it, so that even a run killed at once leaves a history.
    pub fn new(out: W, header: &Header) -> io::Result<Self> {
        let mut writer = Self { out };
        writer.line(header)?;
        writer.flush()?;
        Ok(writer)
    }

    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        self.line(entry)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn line(&mut self, item: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, item)?;
        self.out.write_all(b"\n")
    }
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty, but a history starts with a header line")]
    Empty,
    #[error("the file is UTF-16, but a history is UTF-8; convert it with: iconv -f UTF-16 -t UTF-8")]
    Utf16,
    #[error("this history has format {0}, and this release reads up to format {FORMAT}; upgrade Highwater")]
    NewerFormat(u32),
    #[error("line {line}: {problem}")]
    Malformed { line: u64, problem: String },
}

/// Streams the entries of a history. A last line that was cut short ends the stream like the end of the file.
pub struct Reader<R> {
    input: R,
    text: Vec<u8>,
    line: u64,
    last_stamp: Option<Stamp>,
}

impl<R: BufRead> Reader<R> {
    pub fn new(mut input: R) -> Result<(Header, Self), ReadError> {
        #[derive(serde::Deserialize)]
        struct Version {
            format: u32,
        }

        if matches!(input.fill_buf()?, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]) {
            return Err(ReadError::Utf16);
        }
        let mut reader = Self { input, text: Vec::new(), line: 0, last_stamp: None };
        if !reader.next_line()? {
            return Err(ReadError::Empty);
        }
        let Version { format } = reader.parse("a Highwater history's header")?;
        if format > FORMAT {
            return Err(ReadError::NewerFormat(format));
        }
        Ok((reader.parse("a Highwater history's header")?, reader))
    }

    /// The number of the line that was read last.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Moves to the next line that is not blank.
    fn next_line(&mut self) -> Result<bool, ReadError> {
        loop {
            self.text.clear();
            self.line += 1;
            let length = (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.text)?;
            if length as u64 == MAX_LINE_BYTES {
                return Err(self.malformed(format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            if self.line == 1 && self.text.starts_with(BYTE_ORDER_MARK) {
                self.text.drain(..BYTE_ORDER_MARK.len());
            }
            if length == 0 || !self.text.trim_ascii().is_empty() {
                return Ok(length > 0);
            }
        }
    }

    fn parse<T: DeserializeOwned>(&self, expected: &str) -> Result<T, ReadError> {
        serde_json::from_slice(&self.text).map_err(|error| {
            // serde_json counts lines within the one line that it was given.
            let message = error.to_string();
            let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
            self.malformed(format!("expected {expected}: {cause}"))
        })
    }

    fn malformed(&self, problem: String) -> ReadError {
        ReadError::Malformed { line: self.line, problem }
    }

    fn next_entry(&mut self) -> Result<Option<Entry>, ReadError> {
        if !self.next_line()? {
            return Ok(None);
        }
        let entry: Entry = match self.parse("an event") {
            Err(_) if !self.text.ends_with(b"\n") => return Ok(None),
            parsed => parsed?,
        };
        if let Some(last) = self.last_stamp.filter(|last| *last >= entry.t) {
            return Err(
                self.malformed(format!("\"t\" must rise from line to line, but {} follows {last}", entry.t))
            );
        }
        self.last_stamp = Some(entry.t);
        Ok(Some(entry))
    }
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_entry().transpose()
    }
}
