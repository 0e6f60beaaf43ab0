//! Java properties files. librdkafka's files are a subset of them.

use highwater_properties::Property;

use crate::declared::Declared;
use crate::entry::Entry;
use crate::files::File;
use crate::setting_kind::SettingKind;

/// The entries in order, in one list unless Spring's `#---` divides the file.
pub fn documents(file: &File) -> Vec<Vec<Entry>> {
    // Java refuses a `\u` without four hex digits, but librdkafka's files may have one, and so may other text.
    let text = regex!(r"(\\\\|\\u[0-9a-fA-F]{4})|\\(u)").replace_all(&file.text, "$1$2");
    let dividers = file.numbered_lines().filter(|(_, line)| matches!(line.trim_end(), "#---" | "!---"));
    let dividers = Vec::from_iter(dividers.map(|(number, _)| number));
    let mut documents = vec![Vec::new(); dividers.len() + 1];
    for Property { line, key, value } in highwater_properties::read(&text).into_iter().flatten() {
        let document = dividers.partition_point(|divider| *divider < line);
        documents[document].push(Entry::new(&key, &value, file.place(line)));
    }
    documents
}

/// A line that a template fills in as a whole, or that opens a condition or a loop.
pub fn is_a_template(entry: &Entry) -> bool {
    regex!(r"^(\$\{|\{\{|\{%|<%|%\{)").is_match(&entry.key)
}

pub fn report_templates(entries: &[Entry], declared: &mut Declared) {
    if let Some(first) = entries.iter().find(|entry| is_a_template(entry)) {
        let is_a_clients = entries.iter().any(|entry| entry.key == "bootstrap.servers");
        let kinds = if is_a_clients { SettingKind::OF_PRODUCERS } else { SettingKind::OF_TOPICS };
        declared.unread.add(
            &first.place,
            "this template could fill in any setting, and cannot be evaluated",
            kinds,
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::entry::Place;

    #[test]
    fn divides_documents_and_forgives_a_malformed_escape() {
        let text = "a = 1 \n#---\n# ---\nb=C:\\users\\\\u\\u0041\n!---";
        let file = File::within(&Place { order: 1, line: 1, file: "p".into() }, true, "p", text);
        let show = |entry: &Entry| format!("{}|{}|{}", entry.place.line, entry.key, entry.value);
        let shown = documents(&file).into_iter().map(|entries| String::from_iter(entries.iter().map(show)));
        assert_eq!(Vec::from_iter(shown), ["1|a|1", "4|b|C:users\\uA", ""]);
    }
}
