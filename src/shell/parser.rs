//! Parses text as Bash does.

use tree_sitter::{Parser, Tree};

/// A longer command is not parsed.
const MAX_COMMAND_BYTES: usize = 256 << 10;

/// A parser of shell scripts. One serves for many.
pub(crate) struct ShellParser(Parser);

impl Default for ShellParser {
    fn default() -> Self {
        let mut parser = Parser::new();
        // Without its language a parser finds nothing, which the tests would show.
        let _ = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        Self(parser)
    }
}

impl ShellParser {
    /// The syntax tree of `script`, which may have errors in it. `None` if the script is too long.
    pub(crate) fn parse(&mut self, script: &str) -> Option<Tree> {
        (script.len() <= MAX_COMMAND_BYTES).then(|| self.0.parse(script, None)).flatten()
    }
}
