//! Numbers and foreign text, as a terminal should show them.

const MAX_IDS: usize = 5;

/// Such as `12,345`.
pub fn number(count: u64) -> String {
    let digits = count.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// Such as `1 record` or `12,345 records`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

/// A history can come from anyone, and its text must not drive the reader's terminal.
pub fn printable(text: &str) -> String {
    let escape = |character: char| {
        let reorders_text = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if reorders_text || (character.is_control() && character != '\n') {
            character.escape_default().collect()
        } else {
            String::from(character)
        }
    };
    text.chars().map(escape).collect()
}

/// What only some workloads do, if this one did any of it.
pub fn workload_counts(counts: &highwater_checker::Counts) -> Option<String> {
    let parts = [
        (counts.transactions_committed, counted(counts.transactions_committed, "transaction") + " committed"),
        (counts.transactions_aborted, number(counts.transactions_aborted) + " aborted"),
        (counts.transformed, counted(counts.transformed, "input") + " transformed"),
        (counts.assignments, counted(counts.assignments, "group assignment")),
        (counts.offset_commits, counted(counts.offset_commits, "offset commit")),
        (counts.accepted, number(counts.accepted) + " accepted by the share group"),
        (counts.released, number(counts.released) + " released"),
        (counts.deleted, number(counts.deleted) + " deleted"),
        (counts.compacted, number(counts.compacted) + " compacted away"),
    ];
    parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(_, words)| words)
        .reduce(|all, words| all + ", " + &words)
}

/// What became of a service's ids.
pub fn app_counts(app: &highwater_checker::AppResult) -> String {
    let route = match (&app.input, &app.output) {
        (Some(input), Some(output)) => format!("from {input} to {output}"),
        (Some(input), None) => format!("from {input} to its ledger"),
        (None, output) => format!("from its ledger to {}", output.as_deref().unwrap_or_default()),
    };
    let listed = |ids: &[String], word: &str| match ids.split_at_checked(MAX_IDS) {
        _ if ids.is_empty() => format!("none {word}"),
        Some((first, [_, ..])) => format!("{} {word} ({}, …)", number(ids.len() as u64), first.join(", ")),
        _ => format!("{} {word} ({})", ids.len(), ids.join(", ")),
    };
    let behind =
        if app.behind > 0 { format!(", {} still to come", number(app.behind)) } else { String::new() };
    format!(
        "{} {route}, in {}: {}, {}{behind}",
        counted(app.owed, "id"),
        counted(app.starts, "start"),
        listed(&app.missing, "missing"),
        listed(&app.duplicated, "repeated")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_thousands() {
        assert_eq!([0, 999, 1_000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
    }

    #[test]
    fn escapes_what_a_terminal_would_obey() {
        assert_eq!(printable("a\x1b[2Jb\r\né"), "a\\u{1b}[2Jb\\r\né");
    }
}
