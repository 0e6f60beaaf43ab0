//! Kafka's flexible encoding: compact strings and arrays, and tagged fields.

use bytes::{Buf, BufMut};

use crate::{Error, Uuid, varint};

pub(super) trait Field: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn get(buf: &mut &[u8]) -> Result<Self, Error>;
}

macro_rules! integer_fields {
    ($($type:ty: $get:ident),*) => {$(
        impl Field for $type {
            fn put(&self, out: &mut Vec<u8>) {
                out.put_slice(&self.to_be_bytes());
            }

            fn get(buf: &mut &[u8]) -> Result<Self, Error> {
                Ok(buf.$get()?)
            }
        }
    )*};
}

integer_fields!(i8: try_get_i8, i16: try_get_i16, u16: try_get_u16, i32: try_get_i32, i64: try_get_i64);

impl Field for bool {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_u8((*self).into());
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        Ok(buf.try_get_u8()? != 0)
    }
}

impl Field for Uuid {
    fn put(&self, out: &mut Vec<u8>) {
        out.put_slice(self.as_bytes());
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        Ok(Self::from_u128(buf.try_get_u128()?))
    }
}

impl Field for String {
    fn put(&self, out: &mut Vec<u8>) {
        varint::put_unsigned(out, self.len() as u64 + 1);
        out.put_slice(self.as_bytes());
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        let length = compact_length(buf)?;
        Self::from_utf8(slice(buf, length)?.to_vec()).map_err(Error::malformed)
    }
}

impl<T: Field> Field for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        varint::put_unsigned(out, self.len() as u64 + 1);
        self.iter().for_each(|item| item.put(out));
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        let mut items = Vec::new();
        for _ in 0..compact_length(buf)? {
            items.push(T::get(buf)?);
        }
        Ok(items)
    }
}

/// A nullable string or array, where a length byte of zero means null.
impl<T: Field> Field for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.put(out),
            None => out.put_u8(0),
        }
    }

    fn get(buf: &mut &[u8]) -> Result<Self, Error> {
        if buf.first() == Some(&0) {
            buf.advance(1);
            return Ok(None);
        }
        T::get(buf).map(Some)
    }
}

fn compact_length(buf: &mut &[u8]) -> Result<u64, Error> {
    varint::get_unsigned(buf)?.checked_sub(1).ok_or_else(|| Error::malformed("a required field is null"))
}

fn slice<'a>(buf: &mut &'a [u8], length: u64) -> Result<&'a [u8], Error> {
    usize::try_from(length).ok().and_then(|length| buf.split_off(..length)).ok_or(Error::Truncated)
}

/// The tagged fields that end every struct.
#[derive(Default)]
pub(super) struct Tags(Vec<(u64, Vec<u8>)>);

impl Tags {
    /// Adds a field if it has a value. Tags must be added in ascending order.
    pub fn with(mut self, tag: u64, value: Option<&impl Field>) -> Self {
        if let Some(value) = value {
            let mut encoded = Vec::new();
            value.put(&mut encoded);
            self.0.push((tag, encoded));
        }
        self
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        varint::put_unsigned(out, self.0.len() as u64);
        for (tag, value) in &self.0 {
            varint::put_unsigned(out, *tag);
            varint::put_unsigned(out, value.len() as u64);
            out.put_slice(value);
        }
    }
}

/// Tagged fields read in place. No field that Highwater knows has a tag above 7.
pub(super) struct FoundTags<'a>([Option<&'a [u8]>; 8]);

impl<'a> FoundTags<'a> {
    pub fn get(buf: &mut &'a [u8]) -> Result<Self, Error> {
        let mut found = Self(Default::default());
        for _ in 0..varint::get_unsigned(buf)? {
            let (tag, length) = (varint::get_unsigned(buf)?, varint::get_unsigned(buf)?);
            let value = slice(buf, length)?;
            if let Some(field) = usize::try_from(tag).ok().and_then(|tag| found.0.get_mut(tag)) {
                field.get_or_insert(value);
            }
        }
        Ok(found)
    }

    pub fn find<T: Field>(&self, tag: usize) -> Result<Option<T>, Error> {
        self.0[tag].map(|mut value| T::get(&mut value)).transpose()
    }
}
