//! Splits a session into what was typed, what the model replied, and what Aider printed.
//!
//! Typed lines start with `#### `, and a notice with `> `. Both end in two spaces, unless an editor
//! has taken those off. A reply is written as it came, between blank lines, so it may hold headings
//! and quotations that look the same.

/// What stands before the question of a `/help`.
pub(super) const HELP_QUESTION: &str = "# Question: ";

/// How the notices start that can follow a reply, apart from its tokens.
const AFTER_REPLY: [&str; 10] = [
    "Applied edit to ",
    "Did not apply edit to ",
    "The LLM did not conform ",
    "Malformed response",
    "Committing ",
    "You can use /undo ",
    "litellm.",
    "Retrying in ",
    "Unexpected error: ",
    "^C ",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Person,
    Model,
    Aider,
}

/// One thing that Aider added to its history.
pub(super) struct Entry {
    /// The index of its first line in the session.
    pub(super) line: usize,
    pub(super) author: Author,
    /// Without the marks at the start and end of its lines.
    pub(super) text: String,
}

/// The lines of one session.
struct Lines<'a> {
    lines: Vec<&'a str>,
    /// Whether typed lines and notices still end in two spaces.
    has_end_marks: bool,
    /// The last answer of [`Lines::next_sure_end`], so that no line is searched twice.
    sure_end: usize,
}

/// The entries of `session`, apart from its heading.
pub(super) fn entries(session: &str) -> Vec<Entry> {
    let lines: Vec<_> = session.lines().collect();
    // A formatter of Markdown takes the spaces off every heading, but not off every quotation.
    let first_typed = lines.iter().find(|line| line.starts_with("#### "));
    let has_end_marks = first_typed.is_none_or(|line| line.ends_with("  "));
    let mut next = usize::from(session.starts_with("# aider "));
    let mut lines = Lines { lines, has_end_marks, sure_end: 0 };
    let mut entries = Vec::new();
    while let Some(first) = lines.lines.get(next).copied() {
        if first.trim().is_empty() {
            next += 1;
            continue;
        }
        let (author, end) = if lines.is_typed(next) {
            (Author::Person, lines.end_of_typed(next))
        } else if lines.starts_notice(next) {
            (Author::Aider, lines.end_of_notice(next))
        } else {
            (Author::Model, lines.end_of_reply(next))
        };
        entries.push(Entry { line: next, author, text: text_of(author, &lines.lines[next..end]) });
        next = end;
    }
    entries
}

fn is_notice(line: &str) -> bool {
    line.starts_with("> ") || line == ">"
}

fn text_of(author: Author, lines: &[&str]) -> String {
    match author {
        Author::Person => {
            let typed = lines.iter().filter(|line| !line.is_empty()).map(|line| {
                let line = line.get("#### ".len()..).unwrap_or_default();
                line.strip_suffix("  ").unwrap_or(line)
            });
            typed.collect::<Vec<_>>().join("\n")
        }
        Author::Model => lines.join("\n").trim_end().to_owned(),
        Author::Aider => lines.join("\n").get(2..).unwrap_or_default().trim_end().to_owned(),
    }
}

impl Lines<'_> {
    /// The first index from `start` on that `is_wanted`, or else the end.
    fn find(&self, start: usize, mut is_wanted: impl FnMut(usize) -> bool) -> usize {
        (start..self.lines.len()).find(|at| is_wanted(*at)).unwrap_or(self.lines.len())
    }

    fn has_end_mark(&self, at: usize) -> bool {
        !self.has_end_marks || self.lines[at].ends_with("  ")
    }

    fn follows_blank_lines(&self, at: usize, count: usize) -> bool {
        at >= count && self.lines[at - count..at].iter().all(|line| line.is_empty())
    }

    fn is_typed(&self, at: usize) -> bool {
        (self.lines[at].starts_with("#### ") || self.lines[at] == "####") && self.has_end_mark(at)
    }

    /// Where the typed text at `start` ends. A formatter puts a blank line between its lines.
    fn end_of_typed(&self, start: usize) -> usize {
        // Aider's pages of help have commands as examples.
        let is_help =
            self.lines[start].strip_prefix("#### ").is_some_and(|it| it.starts_with(HELP_QUESTION));
        let is_command = |at: usize| !is_help && self.lines[at].starts_with("#### /");
        let joins_lines = |at: usize| {
            !self.has_end_marks
                && self.lines[at].is_empty()
                && at + 1 < self.lines.len()
                && self.is_typed(at + 1)
                && !is_command(start)
                && !is_command(at + 1)
        };
        self.find(start + 1, |at| !self.is_typed(at) && !joins_lines(at))
    }

    /// Whether a notice starts at a line that follows a whole entry. A reply that starts with a
    /// quotation has a blank line before it, which a notice has only after a reply or the heading.
    fn starts_notice(&self, at: usize) -> bool {
        let follows_prompt = self.follows_blank_lines(at, 1) && at >= 2 && self.is_typed(at - 2);
        is_notice(self.lines[at])
            && (!follows_prompt || !self.has_end_marks || self.is_sure_end(at))
    }

    /// Where the notice at `start` ends. Only the first of its lines is marked as one.
    fn end_of_notice(&self, start: usize) -> usize {
        let first = self.lines[start];
        // This one quotes the blocks that did not match, so it may hold any line.
        let mut is_in_report = first.starts_with("> # ")
            && first.ends_with("failed to match!")
            && self.lines.get(start + 1).is_some_and(|next| next.is_empty());
        let mut is_closed = self.has_end_mark(start);
        self.find(start + 1, |at| {
            let line = self.lines[at];
            if line.is_empty() {
                let follows =
                    |opening| self.lines.get(at + 1).is_some_and(|it| it.starts_with(opening));
                let is_before_prompt =
                    self.has_end_marks && follows("#### ") && self.is_typed(at + 1);
                return is_before_prompt
                    || (is_closed && !is_in_report && !follows("# The other "));
            }
            is_in_report &= !line.starts_with("The SEARCH section must exactly match");
            is_closed = self.has_end_mark(at);
            is_notice(line) && (!is_in_report || self.is_sure_end(at))
        })
    }

    /// Where the reply at `start` ends.
    fn end_of_reply(&mut self, start: usize) -> usize {
        let end = self.next_sure_end(start + 1);
        if self.lines.get(end).is_some_and(|line| line.starts_with("> Tokens: ")) {
            return end;
        }
        // Older versions print no tokens, and nor does a reply that was cut off.
        let may_be_notice = |at: &usize| {
            is_notice(self.lines[*at])
                && self.follows_blank_lines(*at, 1)
                && self.has_end_mark(*at)
                && !self.is_lone_quotation(*at, end)
        };
        (start + 1..end).find(may_be_notice).unwrap_or(end)
    }

    /// Whether the line at `at` stands alone, asks nothing, and has more text between it and `end`.
    fn is_lone_quotation(&self, at: usize, end: usize) -> bool {
        at + 2 < end && self.lines[at + 1].is_empty() && !self.lines[at].contains('?')
    }

    /// The first line from `start` on that is taken to be no part of a reply.
    fn next_sure_end(&mut self, start: usize) -> usize {
        if self.sure_end < start {
            self.sure_end = self.find(start, |at| self.is_sure_end(at));
        }
        self.sure_end
    }

    fn is_sure_end(&self, at: usize) -> bool {
        let Some(notice) = self.lines[at].strip_prefix("> ") else {
            let follows_notice = self.has_end_marks
                && at >= 2
                && self.follows_blank_lines(at, 1)
                && is_notice(self.lines[at - 2])
                && self.has_end_mark(at - 2);
            return self.is_typed(at) && (follows_notice || self.follows_blank_lines(at, 2));
        };
        (notice.starts_with("Tokens: ") && notice.contains(" sent, "))
            || (AFTER_REPLY.iter().any(|opening| notice.starts_with(opening))
                && self.has_end_mark(at))
    }
}
