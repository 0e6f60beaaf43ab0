//! Passes each entry to the history file and to the checker as the run goes.

use std::cell::RefCell;
use std::fs::File;
use std::io::BufWriter;
use std::rc::Rc;

use anyhow::{Context, Result};
use highwater_checker::{Checker, RunResult};
use highwater_history::{Entry, Event, Header, Stamp, Writer};
use highwater_interfaces::Sink;

use super::{HISTORY_FILE, RunFolder};

const BUFFER_BYTES: usize = 256 << 10;

struct State {
    writer: Writer<BufWriter<File>>,
    /// Taken at the end.
    checker: Option<Checker>,
    last_stamp: Stamp,
    /// The first thing that went wrong here. It cannot go into the history, so it goes to the checker alone.
    failure: Option<String>,
}

#[derive(Clone)]
pub struct Recording(Rc<RefCell<State>>);

impl Recording {
    pub fn start(folder: &RunFolder, header: &Header) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, folder.create(HISTORY_FILE)?);
        let writer = Writer::new(file, header).context("cannot write the history")?;
        let checker = Some(Checker::new(header.clone()));
        Ok(Self(Rc::new(RefCell::new(State { writer, checker, last_stamp: 0, failure: None }))))
    }

    pub fn sink(&self) -> Sink {
        let state = self.0.clone();
        Box::new(move |entry| state.borrow_mut().take(entry))
    }

    pub fn flush(&self) {
        let mut state = self.0.borrow_mut();
        let flushed = state.writer.flush();
        state.note_write(flushed);
    }

    pub fn finish(self) -> RunResult {
        self.flush();
        let state = &mut *self.0.borrow_mut();
        let mut checker = state.checker.take().expect("a recording is finished once");
        if let Some(error) = state.failure.take() {
            let entry = Entry { t: state.last_stamp + 1, event: Event::HarnessError { error } };
            checker.push(&entry).expect("this event refers to nothing earlier");
        }
        checker.finish()
    }
}

impl State {
    fn take(&mut self, entry: &Entry) {
        self.last_stamp = entry.t;
        let written = self.writer.write(entry);
        self.note_write(written);
        if let Some(Err(error)) = self.checker.as_mut().map(|checker| checker.push(entry)) {
            self.failure.get_or_insert_with(|| format!("it recorded an impossible event: {error}"));
        }
    }

    fn note_write(&mut self, outcome: std::io::Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_insert_with(|| format!("cannot write the history: {error}"));
        }
    }
}
