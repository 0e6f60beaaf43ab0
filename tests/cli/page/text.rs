//! Takes a page apart.

use serde_json::Value;

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("the page lacks {start}"));
    rest.split_once(end).unwrap().0
}

/// Without its tags.
pub fn words(html: &str) -> String {
    let texts = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text));
    Vec::from_iter(texts.flat_map(str::split_whitespace)).join(" ")
}

/// The whole numbers in some words.
pub fn numbers(text: &str) -> Vec<u64> {
    text.split(' ').filter_map(|word| word.replace(',', "").parse().ok()).collect()
}

pub fn timeline(page: &str) -> Value {
    serde_json::from_str(between(page, "id=\"timeline-data\">", "</script>")).unwrap()
}

/// Everything above the timeline.
pub fn overview(page: &str) -> String {
    words(between(page, "<main>", "<noscript>"))
}

/// The section of an example, by the places of its finding and of itself.
pub fn example(page: &str, finding: usize, example: usize) -> &str {
    between(page, &format!("id=\"finding-{}-{}\"", finding + 1, example + 1), "</section>")
}

/// The time and the words of each step.
pub fn steps(example: &str) -> Vec<(f64, String)> {
    let lines = example.split("<li class=").skip(1);
    lines
        .map(|line| {
            (between(line, "data-t=\"", "\"").parse().unwrap(), words(between(line, "</time>", "</li>")))
        })
        .collect()
}
