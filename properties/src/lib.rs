//! Reads and writes Java's properties format.

use std::collections::BTreeMap;
use std::fmt::Write;

use java_properties::{LineContent, PropertiesIter};
use regex_lite::{Captures, Regex};

pub struct Property {
    /// Where it begins, counted from 1.
    pub line: usize,
    pub key: String,
    pub value: String,
}

#[derive(Debug, thiserror::Error)]
#[error("line {0}: malformed \\u escape")]
pub struct MalformedEscape(usize);

/// The properties in the order of the text, with repeated keys.
pub fn read(text: &str) -> Vec<Result<Property, MalformedEscape>> {
    // Without the newline, the library drops a last line that ends with a backslash.
    let text = decode_surrogates(text) + "\n";
    let lines = Vec::from_iter(text.lines());
    let properties = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    let properties = properties.filter_map(|parsed| match parsed.map(|it| (it.line_number(), it.into())) {
        Ok((line, LineContent::KVPair(key, value))) => Some(Ok(Property { line, key, value })),
        Ok((_, LineContent::Comment(_))) => None,
        Err(error) => {
            // Unlike Java, the library also decodes the escapes in comments, such as `# C:\users`.
            let line = error.line_number().unwrap_or(1);
            let is_comment = lines.get(line - 1).is_some_and(|it| it.trim_start().starts_with(['#', '!']));
            (!is_comment).then_some(Err(MalformedEscape(line)))
        }
    });
    properties.collect()
}

/// Java writes a character such as an emoji as two escapes, `\ud83d\ude00`, which the library refuses.
fn decode_surrogates(text: &str) -> String {
    let escapes = Regex::new(r"(?i)\\\\|((?-i:\\u)d[89a-f][0-9a-f]{2})+").expect("the pattern is valid");
    let decode = |found: &Captures| {
        let units = found[0].split("\\u").filter_map(|digits| u16::from_str_radix(digits, 16).ok());
        if found.get(1).is_some() {
            String::from_utf16_lossy(&Vec::from_iter(units))
        } else {
            found[0].to_owned()
        }
    };
    escapes.replace_all(text, decode).into_owned()
}

/// One line of ASCII for each property, so that no value can add another property.
///
/// The library's writer is not used: its `\u` escapes do not always have four digits, so Java misreads them.
pub fn write(properties: &BTreeMap<String, String>) -> String {
    properties
        .iter()
        .map(|(key, value)| format!("{}={}\n", escape(key, " =:#!"), escape(value, "")))
        .collect()
}

fn escape(text: &str, special: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(c) if c == '\\' || special.contains(c) => escaped.extend(['\\', c]),
            Ok(c @ ' '..='~') => escaped.push(c),
            _ => write!(escaped, "\\u{unit:04x}").expect("writing to a string cannot fail"),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> Vec<String> {
        let show = |Property { line, key, value }| format!("{line}|{key}|{value}");
        read(text).into_iter().map(|read| read.map_or_else(|error| error.to_string(), show)).collect()
    }

    #[test]
    fn reads_as_java_does() {
        let text = "# a\\\n a = é\nb:x=y\nc 3 4\n! C:\\users\nd=4,\\\n   5\ne\\ f=\\u0041\\=\ng=c:\\\\\nh\ni = = 6\nj=\\";
        assert_eq!(
            shown(text),
            ["2|a|é", "3|b|x=y", "4|c|3 4", "6|d|4,5", "8|e f|A=", "9|g|c:\\", "10|h|", "11|i|= 6", "12|j|"]
        );
        assert_eq!(shown("\na=\\uZZ"), ["line 2: malformed \\u escape"]);
    }

    #[test]
    fn escapes_give_a_password_its_own_characters() {
        assert_eq!(shown(r"p=a\tb\nc\u00e9\uD83D\ude00\\ud83d\ud83d!"), ["1|p|a\tb\ncé😀\\ud83d\u{fffd}!"]);
    }

    #[test]
    fn a_value_cannot_add_a_property() {
        let pairs = [("a b=c", "1\nnode.id=7"), ("path", "C:\\é😀")];
        let text = write(&pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        assert_eq!(text, "a\\ b\\=c=1\\u000anode.id=7\npath=C:\\\\\\u00e9\\ud83d\\ude00\n");
        assert_eq!(shown(&text), ["1|a b=c|1\nnode.id=7", "2|path|C:\\é😀"]);
    }
}
