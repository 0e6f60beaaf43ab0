//! Labelled rows and the closing verdict, on a terminal.

use highwater_checker::Verdict;
use textwrap::{Options, WordSplitter};

use crate::text::printable;

const WIDTH: usize = 100;
pub const INDENT: &str = "             ";

/// One wrapped row for each text, with the label before the first.
pub fn rows(label: &str, texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let label = format!("{label:0$}", INDENT.len());
    let labels = std::iter::once(label.as_str()).chain(std::iter::repeat(INDENT));
    let options = Options::new(WIDTH).subsequent_indent(INDENT).word_splitter(WordSplitter::NoHyphenation);
    let options = options.break_words(false);
    let fill = |label, text: &str| textwrap::fill(&printable(text), options.clone().initial_indent(label));
    labels.zip(texts).map(|(label, text)| fill(label, text.as_ref()) + "\n").collect()
}

/// The reasons why a result is inconclusive, or would be if it had not found a violation.
pub fn inconclusive_rows(verdict: Verdict, reasons: &[String]) -> String {
    match verdict {
        Verdict::Inconclusive => rows("Inconclusive", ["because:"]) + &rows("", reasons),
        _ => rows("Problems", reasons),
    }
}

/// Where the page is. It is never wrapped, so that it can be pasted.
pub fn report_row(folder: &str) -> String {
    format!("{:2$}{}/report.html\n", "Report", printable(folder.trim_end_matches('/')), INDENT.len())
}

pub fn verdict_row(verdict: Verdict, headline: String, colour: bool) -> String {
    let row = rows(&verdict.name().to_uppercase(), [headline]);
    let paint = match verdict {
        _ if !colour => return row,
        Verdict::Pass => 32,
        Verdict::Violation => 31,
        Verdict::Inconclusive => 33,
    };
    format!("\x1b[1;{paint}m{}\x1b[0m\n", row.trim_end())
}
