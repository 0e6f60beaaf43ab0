//! The fields of the coordinators' records. The layout is this broker's own: only it reads them.

use bytes::{Buf, BufMut, Bytes};
use highwater_wire::StrBytes;

#[derive(Default)]
pub(super) struct Encoder(pub Vec<u8>);

impl Encoder {
    pub fn number(mut self, number: impl Into<i64>) -> Self {
        self.0.put_i64(number.into());
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.bytes(text)
    }

    pub fn bytes(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.put_u32(bytes.as_ref().len() as u32);
        self.0.put_slice(bytes.as_ref());
        self
    }
}

pub(super) struct Decoder(pub Bytes);

impl Decoder {
    pub fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        self.0.try_get_i64().ok()?.try_into().ok()
    }

    pub fn bytes(&mut self) -> Option<Bytes> {
        let length = self.0.try_get_u32().ok()? as usize;
        (length <= self.0.len()).then(|| self.0.split_to(length))
    }

    pub fn text(&mut self) -> Option<StrBytes> {
        StrBytes::from_utf8(self.bytes()?).ok()
    }

    /// Items up to the end of the data.
    pub fn rest<T, C: FromIterator<T>>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<C> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| item(self))).collect()
    }
}
