//! EDN's syntax, with what Clojure's printer adds to it, read in place from a slice.
//!
//! EDN libraries build a tree of each value, which would cost more than all the rest of a check.

use super::{Datum, usual};

/// How deeply values may nest.
pub const MAX_DEPTH: usize = 256;

/// Why the cursor stopped where it is.
#[derive(Clone, Copy, Debug)]
pub enum Stop {
    /// The slice ended.
    Short,
    TooDeep,
    /// A reference to a reference keeps results small enough for registers.
    Expected(&'static &'static str),
}

pub type Parsed<T> = Result<T, Stop>;

/// The bytes that can be inside a symbol, a keyword or a number.
const IN_TOKEN: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = b'!' as usize;
    while byte < table.len() {
        table[byte] = !matches!(
            byte as u8,
            b'(' | b')' | b'[' | b']' | b'{' | b'}' | b'"' | b',' | b';' | b'\\' | 0x7F
        );
        byte += 1;
    }
    table
};

pub fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b',' | b'\t'..=b'\r')
}

pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        Self { text, at: 0, depth: 0 }
    }

    #[inline]
    pub fn byte(&self, ahead: usize) -> Parsed<u8> {
        self.text.get(self.at + ahead).copied().ok_or(Stop::Short)
    }

    /// Moves to the next byte that means something.
    #[inline(always)]
    pub fn peek(&mut self) -> Parsed<u8> {
        match self.byte(0)? {
            byte @ (b'0'..=b':' | b'[' | b']' | b'{' | b'}') => Ok(byte),
            _ => self.peek_further(),
        }
    }

    fn peek_further(&mut self) -> Parsed<u8> {
        loop {
            match self.byte(0)? {
                b';' | b'#' | b'^' if self.skip_remark()? => {}
                byte if is_blank(byte) => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    /// Passes a comment, a discarded value or metadata, if one starts here.
    #[cold]
    pub fn skip_remark(&mut self) -> Parsed<bool> {
        match self.byte(0)? {
            b';' => self.at += memchr::memchr2(b'\n', b'\r', &self.text[self.at..]).ok_or(Stop::Short)?,
            b'^' => self.nested(1, Self::skip)?,
            b'#' if self.byte(1)? == b'_' => self.nested(2, Self::skip)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Moves past `literal` if it comes next, byte for byte.
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, literal: &[u8; N]) -> bool {
        let found = self.text[self.at..].first_chunk() == Some(literal);
        self.at += if found { N } else { 0 };
        found
    }

    /// The symbol, keyword or number that starts here, which is empty if none does.
    #[inline]
    pub fn token(&mut self) -> Parsed<&'a [u8]> {
        let rest = &self.text[self.at..];
        let length = rest.iter().position(|byte| !IN_TOKEN[usize::from(*byte)]).ok_or(Stop::Short)?;
        self.at += length;
        Ok(&rest[..length])
    }

    /// The meaning of the next token, or else an error that points at it.
    #[inline]
    pub fn word<T>(
        &mut self,
        expected: &'static &'static str,
        meaning: impl FnOnce(&'a [u8]) -> Option<T>,
    ) -> Parsed<T> {
        self.peek()?;
        let token = self.token()?;
        meaning(token).ok_or_else(|| {
            self.at -= token.len();
            Stop::Expected(expected)
        })
    }

    /// A whole token of up to 15 digits that starts right here, as nearly every number in a history is.
    #[inline(always)]
    pub fn digits(&mut self) -> Option<i64> {
        let rest = &self.text[self.at..];
        let (number, length) = usual::digits(rest)?;
        (!IN_TOKEN[usize::from(*rest.get(length)?)]).then(|| {
            self.at += length;
            number
        })
    }

    /// An integer, or none for `nil`.
    #[inline]
    pub fn optional_integer(&mut self, expected: &'static &'static str) -> Parsed<Option<i64>> {
        self.peek()?;
        match self.digits() {
            None => self
                .word(expected, |token| if token == b"nil" { Some(None) } else { integer(token).map(Some) }),
            number => Ok(number),
        }
    }

    /// Enters a vector or a list, and returns the byte that will close it.
    #[inline]
    pub fn open(&mut self, expected: &'static &'static str) -> Parsed<u8> {
        let closer = match self.peek()? {
            b'[' => b']',
            b'(' => b')',
            _ => return Err(Stop::Expected(expected)),
        };
        self.at += 1;
        Ok(closer)
    }

    /// Moves past `closer` if it comes next.
    #[inline(always)]
    pub fn closes(&mut self, closer: u8) -> Parsed<bool> {
        let found = self.peek()? == closer;
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline]
    pub fn close(&mut self, closer: u8, expected: &'static &'static str) -> Parsed<()> {
        if self.closes(closer)? { Ok(()) } else { Err(Stop::Expected(expected)) }
    }

    /// Calls `item` at each element of a vector, a list, a set or `nil`.
    #[inline]
    pub fn each(
        &mut self,
        expected: &'static &'static str,
        mut item: impl FnMut(&mut Self) -> Parsed<()>,
    ) -> Parsed<()> {
        let closer = match self.peek()? {
            b'n' => return self.nil(expected),
            b'#' if self.eat(b"#{") => b'}',
            _ => self.open(expected)?,
        };
        while !self.closes(closer)? {
            item(self)?;
        }
        Ok(())
    }

    pub fn nil(&mut self, expected: &'static &'static str) -> Parsed<()> {
        self.word(expected, |token| (token == b"nil").then_some(()))
    }

    /// Enters a map, and returns the tag before it, such as `#my.Record` or `#:namespace`, if it has one.
    pub fn open_map(&mut self, expected: &'static &'static str) -> Parsed<&'a [u8]> {
        let tag = if self.peek()? == b'#' {
            self.word(expected, |tag| (tag.len() > 1).then_some(tag))?
        } else {
            &[]
        };
        self.close(b'{', expected)?;
        Ok(tag)
    }

    #[inline(always)]
    pub fn datum(&mut self) -> Parsed<Datum> {
        self.peek()?;
        self.digits().map_or_else(|| self.spelled_datum(), |number| Ok(Datum::Integer(number)))
    }

    /// All recursion passes through here, which bounds the stack.
    pub fn nested(&mut self, opener: usize, inside: impl FnOnce(&mut Self) -> Parsed<()>) -> Parsed<()> {
        if self.depth == MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        self.at += opener;
        self.depth += 1;
        inside(self)?;
        self.depth -= 1;
        Ok(())
    }
}

pub fn integer(token: &[u8]) -> Option<i64> {
    str::from_utf8(token.strip_suffix(b"N").unwrap_or(token)).ok()?.parse().ok()
}
