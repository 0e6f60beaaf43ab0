//! `history.jsonl`: one JSON object a line, written as the run goes.

use std::io::{self, BufRead, Read, Write};

use crate::{Entry, Event, FORMAT, Header, Outcome, Stamp, frequent};

/// No line that the harness writes comes near this, and it bounds what a stray file can make us hold.
const MAX_LINE_BYTES: u64 = 16 << 20;
/// Of blank lines in a row, which a pipe could supply for ever.
const MAX_BLANK_BYTES: u64 = 1 << 20;
/// serde_json's limit, which counts the line's own object.
const MAX_NESTING: usize = 127;
/// How much an error keeps of each end of its cause.
const QUOTED_CHARACTERS: usize = 300;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

type AnyKeys = serde_json::Map<String, serde_json::Value>;

pub struct Writer<W: Write> {
    out: W,
    line: Vec<u8>,
}

impl<W: Write> Writer<W> {
    /// Writes the header and flushes it, so that even a run killed at once leaves a history.
    pub fn new(mut out: W, header: &Header) -> io::Result<Self> {
        writeln!(out, "{}", serde_json::to_string(header)?)?;
        out.flush()?;
        Ok(Self { out, line: Vec::new() })
    }

    pub fn write(&mut self, entry: &Entry) -> io::Result<()> {
        self.line.clear();
        encode(entry, &mut self.line)?;
        self.line.push(b'\n');
        self.out.write_all(&self.line)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Most lines are plain sends and acknowledgements, and serde takes several times as long over those.
fn encode(entry: &Entry, line: &mut Vec<u8>) -> serde_json::Result<()> {
    fn number(line: &mut Vec<u8>, before: &str, number: impl itoa::Integer) {
        line.extend_from_slice(before.as_bytes());
        line.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    match entry.event {
        Event::Send { client, partition, value, key: None, tombstone: false, input: None } => {
            number(line, r#"{"t":"#, entry.t);
            number(line, r#","type":"send","client":"#, client);
            number(line, r#","partition":"#, partition);
            number(line, r#","value":"#, value);
        }
        Event::Sent {
            value,
            outcome: Outcome::Ok,
            offset: Some(offset),
            broker: Some(broker),
            error: None,
        } => {
            number(line, r#"{"t":"#, entry.t);
            number(line, r#","type":"sent","value":"#, value);
            number(line, r#","outcome":"ok","offset":"#, offset);
            number(line, r#","broker":"#, broker);
        }
        _ => return serde_json::to_writer(line, entry),
    }
    line.push(b'}');
    Ok(())
}

/// Apart from [`Reader`], which is generic, so that the parser of every event is compiled once, and optimised.
fn decode(line: &[u8]) -> serde_json::Result<Entry> {
    frequent::entry(line).map_or_else(|| serde_json::from_slice(line), Ok)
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

/// Streams the entries of a history, up to the first error.
///
/// A last line that was cut short ends the stream like the end of the file. [`Event::End`] is given only if
/// nothing follows it, so a stream that holds one is whole.
pub struct Reader<R> {
    input: R,
    text: Vec<u8>,
    line: u64,
    last_stamp: Option<Stamp>,
    /// The input said that it stops early, as a truncated gzip stream does.
    input_is_cut: bool,
    finished: bool,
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
        let mut reader =
            Self { input, text: Vec::new(), line: 0, last_stamp: None, input_is_cut: false, finished: false };
        if !reader.next_line()? {
            return Err(ReadError::Empty);
        }
        let no_header = |error| reader.unexpected("a Highwater history's header", &error);
        let Version { format } = serde_json::from_slice(&reader.text).map_err(no_header)?;
        if format > FORMAT {
            return Err(ReadError::NewerFormat(format));
        }
        // Serde passes over unknown keys at any depth, unless it is asked to keep them.
        serde_json::from_slice::<AnyKeys>(&reader.text).map_err(no_header)?;
        Ok((serde_json::from_slice(&reader.text).map_err(no_header)?, reader))
    }

    /// The number of the line that was read last.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Moves to the next line that is not blank.
    fn next_line(&mut self) -> Result<bool, ReadError> {
        let mut blank_bytes = 0;
        while !self.input_is_cut {
            self.text.clear();
            self.line += 1;
            match (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.text) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.input_is_cut = true,
                Err(error) => return Err(error.into()),
            }
            if self.text.len() as u64 == MAX_LINE_BYTES {
                return Err(self.malformed(format!("longer than the limit of {} MiB", MAX_LINE_BYTES >> 20)));
            }
            if self.line == 1 && self.text.starts_with(BYTE_ORDER_MARK) {
                self.text.drain(..BYTE_ORDER_MARK.len());
            }
            if !self.text.trim_ascii_start().is_empty() {
                return Ok(true);
            }
            blank_bytes += self.text.len() as u64;
            if blank_bytes > MAX_BLANK_BYTES {
                return Err(self.malformed(format!(
                    "blank lines go on beyond the limit of {} MiB",
                    MAX_BLANK_BYTES >> 20
                )));
            }
        }
        Ok(false)
    }

    fn unexpected(&self, expected: &str, error: &serde_json::Error) -> ReadError {
        // serde_json counts lines within the one line that it was given.
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        self.malformed(match cause {
            "recursion limit exceeded" => format!("nested deeper than the limit of {MAX_NESTING} levels"),
            _ => format!("expected {expected}: {}", printable(cause)),
        })
    }

    fn malformed(&self, problem: String) -> ReadError {
        ReadError::Malformed { line: self.line, problem }
    }

    /// Whether this is a last line that lacks its end. A power loss can leave zeros in its place.
    fn line_is_cut(&self) -> bool {
        let written = self.text.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        !self.text.ends_with(b"\n")
            && decode(&self.text[..written])
                .map_or_else(|error| error.is_eof(), |_| written < self.text.len())
    }

    fn next_entry(&mut self) -> Result<Option<Entry>, ReadError> {
        if !self.next_line()? {
            return Ok(None);
        }
        let mut entry = match decode(&self.text) {
            Ok(entry) => entry,
            Err(_) if self.line_is_cut() => return Ok(None),
            Err(error) => return Err(self.unexpected("an event", &error)),
        };
        if let Some(last) = self.last_stamp.filter(|last| *last >= entry.t) {
            return Err(
                self.malformed(format!("\"t\" must rise from line to line, but {} follows {last}", entry.t))
            );
        }
        self.last_stamp = Some(entry.t);
        crate::librdkafka::migrate(&mut entry.event);
        if matches!(entry.event, Event::End { .. }) && !self.ends_here()? {
            return Ok(None);
        }
        Ok(Some(entry))
    }

    /// After an `end` event: whether the file really ends, rather than going on and being cut short.
    fn ends_here(&mut self) -> Result<bool, ReadError> {
        let end = self.line;
        if !self.next_line()? {
            self.line = end;
            Ok(!self.input_is_cut)
        } else if self.line_is_cut() {
            Ok(false)
        } else {
            Err(self.malformed(format!("expected nothing after the \"end\" event on line {end}")))
        }
    }
}

/// Serde quotes the input, which can be long or hold a terminal's control characters.
fn printable(cause: &str) -> String {
    let length = cause.chars().count();
    let mut text = String::new();
    for (index, character) in cause.chars().enumerate() {
        if index >= QUOTED_CHARACTERS && length - index > QUOTED_CHARACTERS {
            text.extend((index == QUOTED_CHARACTERS).then_some('…'));
        } else if character.is_control() {
            text.extend(character.escape_default());
        } else {
            text.push(character);
        }
    }
    text
}

impl<R: BufRead> Iterator for Reader<R> {
    type Item = Result<Entry, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.finished {
            return None;
        }
        let next = self.next_entry().transpose();
        self.finished = !matches!(next, Some(Ok(_)));
        next
    }
}
