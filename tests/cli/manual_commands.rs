//! The `highwater` commands that the README and `docs/` show.

use std::path::Path;

/// Each as its words, from `highwater` on.
pub fn all() -> Vec<Vec<String>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut pages: Vec<_> =
        root.join("docs").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    pages.push(root.join("README.md"));
    pages.retain(|page| page.extension().is_some_and(|ending| ending == "md"));
    pages.sort();
    let commands: Vec<_> =
        pages.iter().flat_map(|page| on_page(&std::fs::read_to_string(page).unwrap())).collect();
    assert!(commands.len() > 40, "only {} commands were found", commands.len());
    commands
}

fn on_page(page: &str) -> Vec<Vec<String>> {
    let page = page.replace("\\\n", " ");
    let blocks = page.split("```").skip(1).step_by(2);
    let lines = blocks
        .filter(|block| block.starts_with("sh\n") || block.starts_with("console\n"))
        .flat_map(str::lines);
    let command = |line: &str| {
        let line = line.trim_start_matches("$ ");
        let line = line.find("| highwater ").map_or(line, |pipe| &line[pipe + 2..]);
        let words = shlex::split(line.strip_prefix("highwater ")?).unwrap_or_else(|| panic!("{line}"));
        let own = words.into_iter().take_while(|word| !["&", ">", "|"].contains(&&**word));
        Some(std::iter::once("highwater".to_owned()).chain(own).collect())
    };
    lines.filter_map(command).collect()
}
