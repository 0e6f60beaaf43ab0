//! A change counter for a value, so that what depends on the value need not be recomputed after every input.

use std::ops::{Deref, DerefMut};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Revision(u64);

/// Every mutable access counts as a change, so none can be missed.
#[derive(Default)]
pub(crate) struct Revised<T> {
    value: T,
    revision: Revision,
}

impl<T> Revised<T> {
    pub fn revision(&self) -> Revision {
        self.revision
    }
}

impl<T> Deref for Revised<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Revised<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.revision.0 += 1;
        &mut self.value
    }
}
