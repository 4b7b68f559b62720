//! Outside text in Markdown, such as a chat message. The gateway reads every message as Markdown, and some of it as orders.

use super::shell::is_unprintable;

/// What is acted on even inside a code span: the gateway's directives, images, and mentions on Slack and Discord.
const ACTIVE: [&str; 6] = ["[[", "![", "<@", "<!", "@everyone", "@here"];
const ZERO_WIDTH_SPACE: char = '\u{200b}';

/// One code span on one line, in which nothing becomes a link, an attachment or a mention.
pub fn literal(text: &str) -> String {
    let mut span = String::from("`");
    let text = text.trim();
    for (at, c) in text.char_indices() {
        span.push(match c {
            '`' => '\'',
            c if is_unprintable(c) => ' ',
            c => c,
        });
        if ACTIVE.iter().any(|start| text[at..].starts_with(start)) {
            span.push(ZERO_WIDTH_SPACE);
        }
    }
    // Two backticks alone would open a span that ends in someone else's text.
    span + if text.is_empty() { " `" } else { "`" }
}

/// As [`literal`], with no more than the first `max_chars` characters.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let line = text.split_whitespace().take(max_chars).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(max_chars) {
        Some((end, _)) => literal(&format!("{}…", &line[..end])),
        None => literal(&line),
    }
}

/// An indented code block, with the blank line that has to come before it. No text can end one, in any dialect, and
/// whoever reads the source sees where it ends too.
pub fn block(text: &str) -> String {
    let mut block = String::from("\n");
    for line in text.lines().flat_map(|line| line.split(['\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'])) {
        block.push_str("    ");
        block.extend(line.chars().filter(|c| *c == '\t' || !is_unprintable(*c)));
        block.push('\n');
    }
    block
}
