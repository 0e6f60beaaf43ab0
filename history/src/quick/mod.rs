//! The quick way to read a line, straight into its event.
//!
//! It knows no field but `t` and `type`: the rest comes from what serde derives from [`Event`](crate::Event). It
//! never refuses a line. It declines one, and serde_json then reads it or says what is wrong with it.

mod scanner;

use serde::Deserialize;
use serde::de::value::{EnumAccessDeserializer, MapAccessDeserializer, StrDeserializer};
use serde::de::{DeserializeSeed, EnumAccess, IgnoredAny, MapAccess, VariantAccess, Visitor};

use crate::event::EventOfKnownType;
use crate::{Entry, Stamp};
use scanner::{Declined, Scanner};

pub fn entry(line: &[u8]) -> Option<Entry> {
    let mut line = Line::open(str::from_utf8(line).ok()?).ok()?;
    let event = EventOfKnownType::deserialize(EnumAccessDeserializer::new(&mut line)).ok()?;
    line.scanner.is_at_end().then_some(Entry { t: line.t?, event })
}

/// A line's object, which serde sees as an enum whose variant is `type` and whose fields are all but `t`.
struct Line<'a> {
    scanner: Scanner<'a>,
    t: Option<Stamp>,
    /// The value of `type`, once the scanner has passed it.
    name: Option<&'a str>,
    /// A key that has been read, while its value has not.
    pending_key: Option<&'a str>,
    is_first: bool,
    is_closed: bool,
}

impl<'a> Line<'a> {
    fn open(text: &'a str) -> Result<Self, Declined> {
        let mut scanner = Scanner::new(text);
        scanner.expect(b'{')?;
        Ok(Self { scanner, t: None, name: None, pending_key: None, is_first: true, is_closed: false })
    }

    /// Moves to the value of the event's next field, taking `t` and `type` on the way.
    #[inline]
    fn next_field(&mut self) -> Result<Option<&'a str>, Declined> {
        if let Some(key) = self.pending_key.take() {
            return Ok(Some(key));
        }
        while !self.is_closed && self.scanner.has_next(&mut self.is_first, b'}')? {
            match self.scanner.key()? {
                "t" if self.t.is_none() => self.t = Some(Stamp::deserialize(&mut self.scanner)?),
                "type" if self.name.is_none() => self.name = Some(self.scanner.plain_string()?),
                "t" | "type" => return Err(Declined),
                key => return Ok(Some(key)),
            }
        }
        self.is_closed = true;
        Ok(None)
    }

    /// Looks ahead if fields come before `type`.
    fn find_name(&mut self) -> Result<&'a str, Declined> {
        self.pending_key = self.next_field()?;
        if let Some(name) = self.name {
            return Ok(name);
        }
        let mut ahead = self.scanner.clone();
        loop {
            IgnoredAny::deserialize(&mut ahead)?;
            ahead.expect(b',')?;
            if ahead.key()? == "type" {
                return ahead.plain_string();
            }
        }
    }
}

impl<'a> EnumAccess<'a> for &mut Line<'a> {
    type Error = Declined;
    type Variant = Self;

    fn variant_seed<V: DeserializeSeed<'a>>(self, seed: V) -> Result<(V::Value, Self), Declined> {
        Ok((seed.deserialize(StrDeserializer::new(self.find_name()?))?, self))
    }
}

impl<'a> VariantAccess<'a> for &mut Line<'a> {
    type Error = Declined;

    fn unit_variant(self) -> Result<(), Declined> {
        IgnoredAny.visit_map(self).map(drop)
    }

    fn newtype_variant_seed<T: DeserializeSeed<'a>>(self, seed: T) -> Result<T::Value, Declined> {
        seed.deserialize(MapAccessDeserializer::new(self))
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, _: V) -> Result<V::Value, Declined> {
        Err(Declined)
    }

    fn struct_variant<V: Visitor<'a>>(self, _: &[&str], visitor: V) -> Result<V::Value, Declined> {
        visitor.visit_map(self)
    }
}

impl<'a> MapAccess<'a> for Line<'a> {
    type Error = Declined;

    #[inline]
    fn next_key_seed<K: DeserializeSeed<'a>>(&mut self, seed: K) -> Result<Option<K::Value>, Declined> {
        self.next_field()?.map(|key| seed.deserialize(StrDeserializer::new(key))).transpose()
    }

    #[inline]
    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Declined> {
        seed.deserialize(&mut self.scanner)
    }
}

#[cfg(test)]
mod tests {
    const LINES: &[&str] = &[
        r#"{"t":1,"type":"send","client":0,"partition":0,"value":18446744073709551615}"#,
        r#"{"error":"a \"b\" é\u00e9","offset":null,"outcome":"ok","t":10,"value":5,"type":"sent"}"#,
        r#" { "records" : [ [ -9223372036854775808 , 2 ], [0,0] ], "type": "poll", "client": 1, "partition": 2, "t": 3 } "#,
        r#"{"t":1,"type":"log-ends","node":1,"asked":0,"ends":[{"partition":0,"offset":-1,"x":[]}]}"#,
        r#"{"type":"recovered","note":{"type":"send","t":[1.5e3,true,false,{}]},"t":7}"#,
        r#"{"t":1,"type":"recovered"}"#,
        r#"{"t":2,"type":"topic","partitions":1,"replication_factor":3,"retention":false}"#,
    ];

    #[test]
    fn every_kind_of_line_is_read_the_quick_way() {
        let stored = include_str!("../../../tests/stored/format-1/history.jsonl").lines().skip(1);
        for line in stored.chain(LINES.iter().copied()) {
            assert_eq!(super::entry(line.as_bytes()), Some(serde_json::from_str(line).unwrap()), "{line}");
        }
    }

    #[test]
    fn a_damaged_line_is_declined_or_read_as_serde_json_reads_it() {
        let pieces =
            ["", "0", "9", "-", ".", "e", ",", ":", "\"", "\\", "[", "]", "{", "}", " ", "\n", "\x0c", "\0"];
        let pieces = pieces.into_iter().chain(["null", "\"t\":4,", "\"type\":\"send\",", "\"value\":1,"]);
        let mut read = 0;
        for (line, piece) in
            LINES.iter().flat_map(|line| pieces.clone().map(|piece| (line.as_bytes(), piece)))
        {
            for (at, removed) in (0..line.len()).flat_map(|at| [(at, 0), (at, 1)]) {
                let damaged = [&line[..at], piece.as_bytes(), &line[at + removed..]].concat();
                if let Some(entry) = super::entry(&damaged) {
                    assert_eq!(
                        Some(entry),
                        serde_json::from_slice(&damaged).ok(),
                        "{}",
                        damaged.escape_ascii()
                    );
                    read += 1;
                }
            }
        }
        assert!(read > 1000, "{read}");
    }
}
