//! A list or a table of the report, which has a limit on its length.

use crate::text::number;

/// The lines of a list or a table. Past a limit they are only counted.
#[derive(Default)]
pub(super) struct CappedLines {
    kept: Vec<String>,
    left_out: u64,
}

impl CappedLines {
    pub(super) const MAX_KEPT: usize = 200;

    pub(super) fn push(&mut self, line: String) {
        if self.kept.len() < Self::MAX_KEPT {
            self.kept.push(line);
        } else {
            self.left_out += 1;
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.kept.is_empty()
    }

    /// The lines after `heading`, or only `if_empty` if there are none.
    pub(super) fn to_markdown(&self, heading: &str, if_empty: &str) -> String {
        self.to_markdown_naming("export csv", heading, if_empty)
    }

    /// Like [`CappedLines::to_markdown`], for lines that another `command` gives in full.
    pub(super) fn to_markdown_naming(
        &self,
        command: &str,
        heading: &str,
        if_empty: &str,
    ) -> String {
        let lines = self.kept.join("\n");
        match self.left_out {
            _ if self.is_empty() => if_empty.to_owned(),
            0 => format!("{heading}{lines}"),
            more => format!(
                "{heading}{lines}\n\nThere are {} more. `agentlog {command}` has them all.",
                number(more)
            ),
        }
    }
}

impl FromIterator<String> for CappedLines {
    fn from_iter<I: IntoIterator<Item = String>>(lines: I) -> Self {
        let mut capped = Self::default();
        lines.into_iter().for_each(|line| capped.push(line));
        capped
    }
}
