//! Passes each entry to the history file and to the checker. A long run is checked from the file once it is over,
//! so that its memory does not grow while it lasts.

use std::cell::RefCell;
use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use highwater_checker::{Checker, RunResult};
use highwater_history::{Entry, Event, Header, Stamp, Writer};
use highwater_interfaces::Sink;

use super::spool::{Spool, is_lack_of_space};
use crate::batch_thread::BatchThread;
use crate::store::{HISTORY_FILE, RunFolder, open_history};

const BUFFER_BYTES: usize = 256 << 10;
/// Enough that the run goes on while the disk pauses.
const BATCHES_AHEAD: usize = 64;
const LONG_RUN: Duration = Duration::from_secs(120);

struct State {
    writer: Writer<BufWriter<Spool<File>>>,
    checker: Checker,
    /// The folder whose history the checker is to read at the end, if it is not fed as the run goes.
    postponed: Option<PathBuf>,
    last_stamp: Stamp,
    /// The first thing that went wrong here. It cannot go into the history, so it goes to the checker alone.
    failure: Option<String>,
}

enum Place {
    Here(Box<State>),
    SecondThread(BatchThread<Entry, Box<State>>),
    Finished,
}

#[derive(Clone)]
pub struct Recording(Rc<RefCell<Place>>);

impl Recording {
    pub fn start(folder: &RunFolder, header: &Header, length: Duration) -> Result<Self> {
        let file = BufWriter::with_capacity(BUFFER_BYTES, Spool::new(folder.create(HISTORY_FILE)?));
        let writer = Writer::new(file, header).context("cannot write the history")?;
        let is_long = header.target.external || (length >= LONG_RUN && !header.target.simulated);
        let postponed = is_long.then(|| folder.path().to_owned());
        let state =
            State { writer, checker: Checker::new(header.clone()), postponed, last_stamp: 0, failure: None };
        Ok(Self(Rc::new(RefCell::new(Place::Here(Box::new(state))))))
    }

    /// For runs so busy that its batches soon fill. A process with two threads cannot enter the sandbox.
    pub fn move_to_second_thread(&self) -> Result<()> {
        let Place::Here(state) = self.0.replace(Place::Finished) else { panic!("a recording moves once") };
        let thread = BatchThread::start(state, BATCHES_AHEAD, |state, entries| {
            entries.iter().for_each(|entry| state.take(entry));
            state.flush();
        });
        self.0.replace(Place::SecondThread(thread.context("cannot start a thread to write the history")?));
        Ok(())
    }

    pub fn sink(&self) -> Sink {
        let place = self.0.clone();
        Box::new(move |entry| match &mut *place.borrow_mut() {
            Place::Here(state) => state.take(&entry),
            Place::SecondThread(thread) => thread.push(entry, 0),
            Place::Finished => {}
        })
    }

    /// A second thread flushes by itself, after every few milliseconds of real time.
    pub fn flush(&self) {
        if let Place::Here(state) = &mut *self.0.borrow_mut() {
            state.flush();
        }
    }

    pub fn finish(self) -> RunResult {
        let mut state = match self.0.replace(Place::Finished) {
            Place::Here(state) => state,
            Place::SecondThread(thread) => thread.finish(),
            Place::Finished => panic!("a recording is finished once"),
        };
        let flushed = state.writer.flush();
        state.note_write(flushed);
        let State { mut checker, postponed, last_stamp, mut failure, .. } = *state;
        if let Some(Err(error)) = postponed.map(|folder| feed(&mut checker, &folder)) {
            failure.get_or_insert_with(|| format!("it cannot check its own history: {error:#}"));
        }
        if let Some(error) = failure {
            let entry = Entry { t: last_stamp + 1, event: Event::HarnessError { error } };
            checker.push(&entry).expect("this event refers to nothing earlier");
        }
        checker.finish()
    }
}

fn feed(checker: &mut Checker, folder: &Path) -> Result<()> {
    open_history(folder)?.1.try_for_each(|entry| Ok(checker.push(&entry?)?))
}

impl State {
    fn take(&mut self, entry: &Entry) {
        self.last_stamp = entry.t;
        let written = self.writer.write(entry);
        self.note_write(written);
        if self.postponed.is_none()
            && let Err(error) = self.checker.push(entry)
        {
            self.failure.get_or_insert_with(|| format!("it recorded an impossible event: {error}"));
        }
    }

    /// What a full disk refuses is kept, and tried again at the end.
    fn flush(&mut self) {
        let flushed = self.writer.flush();
        if !flushed.as_ref().is_err_and(is_lack_of_space) {
            self.note_write(flushed);
        }
    }

    fn note_write(&mut self, outcome: std::io::Result<()>) {
        if let Err(error) = outcome {
            self.failure.get_or_insert_with(|| format!("cannot write the history: {error}"));
        }
    }
}
