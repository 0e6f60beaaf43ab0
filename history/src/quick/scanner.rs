//! JSON values for serde, without positions or messages. Escapes and fractions are left to serde_json.

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

/// Far above what any event needs, and below serde_json's limit.
const MAX_DEPTH: u8 = 16;
/// Every number of this many digits fits in 64 bits.
const MAX_DIGITS: usize = 19;

#[derive(Debug, thiserror::Error)]
#[error("the line is unusual or malformed")]
pub struct Declined;

impl serde::de::Error for Declined {
    fn custom<T>(_: T) -> Self {
        Self
    }
}

#[derive(Clone)]
pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
    depth: u8,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    pub fn is_at_end(&mut self) -> bool {
        self.peek().is_none()
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<(), Declined> {
        if self.eat(byte) { Ok(()) } else { Err(Declined) }
    }

    /// Passes the comma before a list's next item, or the bracket that closes it.
    #[inline(always)]
    pub fn has_next(&mut self, is_first: &mut bool, closing: u8) -> Result<bool, Declined> {
        if std::mem::take(is_first) {
            Ok(!self.eat(closing))
        } else if self.eat(b',') {
            Ok(true)
        } else {
            self.expect(closing).map(|()| false)
        }
    }

    #[inline(always)]
    pub fn key(&mut self) -> Result<&'a str, Declined> {
        let key = self.plain_string()?;
        self.expect(b':').map(|()| key)
    }

    /// A string without escapes. The scanner does not pass any other.
    #[inline(always)]
    pub fn plain_string(&mut self) -> Result<&'a str, Declined> {
        if self.peek() != Some(b'"') {
            return Err(Declined);
        }
        let (start, bytes) = (self.at + 1, self.text.as_bytes());
        let length = bytes[start..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '));
        let end = length.map(|length| start + length).filter(|end| bytes[*end] == b'"').ok_or(Declined)?;
        self.at = end + 1;
        self.text.get(start..end).ok_or(Declined)
    }

    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        if is_next {
            self.at += 1;
        }
        is_next
    }

    /// A whole number without a sign. The scanner does not pass any other.
    #[inline(always)]
    fn natural(&mut self) -> Option<u64> {
        self.peek()?;
        let rest = &self.text.as_bytes()[self.at..];
        let (mut number, mut digits) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = rest.get(digits) {
            number = number.wrapping_mul(10).wrapping_add(u64::from(digit - b'0'));
            digits += 1;
        }
        let is_plain = digits == 1 || ((2..=MAX_DIGITS).contains(&digits) && rest[0] != b'0');
        if !is_plain || matches!(rest.get(digits), Some(b'.' | b'e' | b'E')) {
            return None;
        }
        self.at += digits;
        Some(number)
    }

    #[inline(always)]
    fn list<T>(
        &mut self,
        [opening, closing]: [u8; 2],
        visit: impl FnOnce(&mut List<'_, 'a>) -> Result<T, Declined>,
    ) -> Result<T, Declined> {
        self.expect(opening)?;
        if self.depth == MAX_DEPTH {
            return Err(Declined);
        }
        self.depth += 1;
        let mut list = List { scanner: self, is_first: true, is_closed: false };
        let value = visit(&mut list)?;
        // A tuple stops asking once it is full.
        if !list.is_closed {
            self.expect(closing)?;
        }
        self.depth -= 1;
        Ok(value)
    }

    fn other_scalar(&mut self) -> Result<serde_json::Value, Declined> {
        let rest = self.text.get(self.at..).ok_or(Declined)?;
        let mut values = serde_json::Deserializer::from_str(rest).into_iter();
        let value = values.next().and_then(Result::ok).ok_or(Declined)?;
        self.at += values.byte_offset();
        Ok(value)
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
            match self.natural() {
                Some(number) => visitor.visit_u64(number),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'a> Deserializer<'a> for &mut Scanner<'a> {
    type Error = Declined;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
        match self.peek() {
            Some(b'[') => self.deserialize_seq(visitor),
            Some(b'{') => self.list(*b"{}", |list| visitor.visit_map(list)),
            _ if let Some(number) = self.natural() => visitor.visit_u64(number),
            _ if let Ok(text) = self.plain_string() => visitor.visit_borrowed_str(text),
            _ => self.other_scalar()?.deserialize_any(visitor).map_err(|_| Declined),
        }
    }

    integers!(deserialize_i32 deserialize_i64 deserialize_u32 deserialize_u64);

    #[inline(always)]
    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
        if self.peek() == Some(b'n') && self.text.as_bytes()[self.at..].starts_with(b"null") {
            self.at += "null".len();
            return visitor.visit_none();
        }
        visitor.visit_some(self)
    }

    #[inline(always)]
    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Declined> {
        self.list(*b"[]", |list| visitor.visit_seq(list))
    }

    #[inline(always)]
    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Declined> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_enum<V: Visitor<'a>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Declined> {
        visitor.visit_enum(StrDeserializer::new(self.plain_string()?))
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 u8 u16 f32 f64 char str string bytes byte_buf unit unit_struct newtype_struct tuple_struct map
        struct identifier ignored_any
    }
}

/// The inside of an array or an object.
struct List<'s, 'a> {
    scanner: &'s mut Scanner<'a>,
    is_first: bool,
    is_closed: bool,
}

impl List<'_, '_> {
    #[inline(always)]
    fn has_next(&mut self, closing: u8) -> Result<bool, Declined> {
        self.is_closed = self.is_closed || !self.scanner.has_next(&mut self.is_first, closing)?;
        Ok(!self.is_closed)
    }
}

impl<'a> SeqAccess<'a> for List<'_, 'a> {
    type Error = Declined;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'a>>(&mut self, seed: T) -> Result<Option<T::Value>, Declined> {
        if self.has_next(b']')? { seed.deserialize(&mut *self.scanner).map(Some) } else { Ok(None) }
    }
}

impl<'a> MapAccess<'a> for List<'_, 'a> {
    type Error = Declined;

    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Declined> {
        if !self.has_next(b'}')? {
            return Ok(None);
        }
        seed.deserialize(StrDeserializer::new(self.scanner.key()?)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Declined> {
        seed.deserialize(&mut *self.scanner)
    }
}
