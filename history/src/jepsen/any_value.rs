//! Passes over an EDN value of any kind, and spells it out where it is a key or a record's value.

use super::Datum;
use super::edn::{Cursor, Parsed, Stop, integer};

impl Cursor<'_> {
    pub fn spelled_datum(&mut self) -> Parsed<Datum> {
        let mut text = String::new();
        self.value(Some(&mut text))?;
        Ok(integer(text.as_bytes()).map_or_else(|| Datum::Other(text.into()), Datum::Integer))
    }

    pub fn skip(&mut self) -> Parsed<()> {
        self.value(None)
    }

    /// Passes any one value, and spells it out if asked to.
    fn value(&mut self, mut spelling: Option<&mut String>) -> Parsed<()> {
        let first = self.peek()?;
        let start = self.at;
        let mut spell = |end: usize, text: &[u8]| {
            spelling.iter_mut().for_each(|out| out.push_str(&String::from_utf8_lossy(&text[start..end])));
        };
        match first {
            b'[' => return self.nested(1, |inner| inner.collection("[", b']', spelling)),
            b'(' => return self.nested(1, |inner| inner.collection("[", b')', spelling)),
            b'{' => return self.nested(1, |inner| inner.collection("{", b'}', spelling)),
            b'"' => self.string()?,
            b'\\' => {
                self.byte(1)?;
                self.at += 2;
                self.token()?;
            }
            b'#' => match self.byte(1)? {
                b'{' => return self.nested(2, |inner| inner.collection("#{", b'}', spelling)),
                b'"' => self.nested(1, Self::string)?,
                b'#' | b'\'' => drop(self.token()?),
                _ => {
                    self.word(&"a tag after #", |tag| (tag.len() > 1).then_some(()))?;
                    spell(self.at, self.text);
                    spelling.iter_mut().for_each(|out| out.push(' '));
                    return self.nested(0, |inner| inner.value(spelling));
                }
            },
            _ => drop(self.word(&"a value", |token| is_scalar(token).then_some(token))?),
        }
        spell(self.at, self.text);
        Ok(())
    }

    fn collection(&mut self, opener: &str, closer: u8, spelling: Option<&mut String>) -> Parsed<()> {
        let mut entries = Vec::new();
        while !self.closes(closer)? {
            let mut entry = spelling.is_some().then(String::new);
            self.value(entry.as_mut())?;
            if opener == "{" {
                entry.iter_mut().for_each(|entry| entry.push(' '));
                self.value(entry.as_mut())?;
            }
            entries.extend(entry);
        }
        if let Some(out) = spelling {
            if closer == b'}' {
                entries.sort_unstable();
            }
            out.extend([opener, &entries.join(" "), if closer == b'}' { "}" } else { "]" }]);
        }
        Ok(())
    }

    fn string(&mut self) -> Parsed<()> {
        self.at += 1;
        loop {
            self.at += memchr::memchr2(b'"', b'\\', &self.text[self.at..]).ok_or(Stop::Short)?;
            if self.eat(b"\"") {
                return Ok(());
            }
            self.byte(1)?;
            self.at += 2;
        }
    }
}

/// Numbers include ratios, decimals with `M`, and the hexadecimal addresses inside `#object[...]`.
fn is_scalar(token: &[u8]) -> bool {
    match token {
        [] | [b':'] => false,
        [b'0'..=b'9', rest @ ..] => {
            rest.iter().all(|byte| byte.is_ascii_hexdigit() || b"+-./MNrx".contains(byte))
        }
        _ => true,
    }
}
