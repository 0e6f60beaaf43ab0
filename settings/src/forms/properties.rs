//! The syntax of Java's properties, of which librdkafka's is a part.

use crate::declared::Entry;
use crate::files::File;

/// The entries in order, in one list unless Spring's `#---` divides the file.
pub fn documents(file: &File) -> Vec<Vec<Entry>> {
    let (mut documents, mut entries) = (Vec::new(), Vec::new());
    let mut lines = file.numbered_lines();
    while let Some((number, line)) = lines.next() {
        if matches!(line.trim_end(), "#---" | "!---") {
            documents.push(std::mem::take(&mut entries));
        }
        let mut line = line.trim_start().to_owned();
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }
        while line.bytes().rev().take_while(|byte| *byte == b'\\').count() % 2 == 1 {
            line.pop();
            line += lines.next().map_or("", |(_, next)| next.trim_start());
        }
        let parts = regex!(r"^((?:\\.|[^\\=:\s])*)\s*[=:]?\s*(.*)$").captures(&line);
        entries.extend(
            parts.map(|parts| Entry::new(&unescape(&parts[1]), &unescape(&parts[2]), file.place(number))),
        );
    }
    documents.push(entries);
    documents
}

fn unescape(text: &str) -> String {
    let replace = |escape: &regex_lite::Captures| match &escape[0][1..] {
        "t" => "\t".to_owned(),
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "f" => "\x0c".to_owned(),
        // Each is a unit of UTF-16, so a character can take two.
        _ if escape.get(1).is_some() => {
            let units = escape[0].split("\\u").filter_map(|digits| u16::from_str_radix(digits, 16).ok());
            String::from_utf16_lossy(&Vec::from_iter(units))
        }
        itself => itself.to_owned(),
    };
    regex!(r"(\\u[0-9a-fA-F]{4})+|\\.").replace_all(text, replace).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_as_java_does() {
        let text =
            "# a\\\n a = 1 \nb:2\nc 3\n! x\nd=4,\\\n   5\ne\\ f=\\u0041\\=\ng=c:\\\\\nh\ni = = 6\nj=\\";
        let file = File { path: "p".into(), name: "p".into(), order: 0, text: text.to_owned() };
        let entries = documents(&file).concat();
        let shown = entries.iter().map(|entry| format!("{}|{}|{}", entry.place.line, entry.key, entry.value));
        assert_eq!(
            Vec::from_iter(shown),
            ["2|a|1", "3|b|2", "4|c|3", "6|d|4,5", "8|e f|A=", "9|g|c:\\", "10|h|", "11|i|= 6", "12|j|"]
        );
    }

    #[test]
    fn escapes_give_a_password_its_own_characters() {
        assert_eq!(unescape(r"a\tb\nc\u00e9\ud83d\ude00\\u0041\ud83d!"), "a\tb\ncé😀\\u0041\u{fffd}!");
    }
}
