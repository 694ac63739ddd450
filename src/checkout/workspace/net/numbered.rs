//! A file's text from the numbered lines that Claude Code's `Read` shows the model.
//!
//! A subagent's records often have only those lines, and not the text itself.

use serde_json::Value;

/// `Read` may stop at this many lines, and cut a line at this many characters.
const READ_LIMIT: usize = 2000;

/// The text that a `Read` with this `input` gave as `output`. `None` if that may not be all of it.
pub(in crate::checkout) fn text_of_whole_read(input: &str, output: &str) -> Option<String> {
    let input: Value = serde_json::from_str(input).ok()?;
    if !input["offset"].is_null() || !input["limit"].is_null() {
        return None;
    }
    let mut rest = output.split('\n').peekable();
    let mut lines = Vec::new();
    while let Some(line) = rest.peek().and_then(|line| without_number(line, lines.len() + 1)) {
        lines.push(line);
        rest.next();
    }
    let remark = rest.collect::<String>();
    let is_plain_remark = remark.is_empty()
        || (remark.starts_with("<system-reminder>")
            && !remark.contains("truncat")
            && !remark.contains("offset"));
    let is_within_limits =
        lines.len() < READ_LIMIT && lines.iter().all(|line| line.len() < READ_LIMIT);
    (!lines.is_empty() && is_plain_remark && is_within_limits).then(|| lines.join("\n"))
}

fn without_number(line: &str, number: usize) -> Option<&str> {
    line.trim_start_matches(' ').strip_prefix(&number.to_string())?.strip_prefix(['→', '\t'])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_read_gives_a_text() {
        let output =
            "     1→a\n     2→\tb\n     3→\n\n<system-reminder>\nTake care.\n</system-reminder>";
        assert_eq!(text_of_whole_read("{}", output).unwrap(), "a\n\tb\n");
        assert_eq!(text_of_whole_read("{}", "1\ta").unwrap(), "a");
        assert_eq!(text_of_whole_read(r#"{"limit":3}"#, output), None);
        assert_eq!(text_of_whole_read("{}", "1\ta\n… 5 more lines"), None);
        assert_eq!(text_of_whole_read("{}", "File unchanged since last read."), None);
    }
}
