//! Generates `docs/commands.md` from the parser.

use clap_markdown::MarkdownOptions;

#[test]
fn command_reference_is_current() {
    let options = MarkdownOptions::new().title("Commands".into()).show_footer(false);
    let page = clap_markdown::help_markdown_custom::<super::parser::Cli>(&options);
    // It puts the program's name before a usage line that has it already.
    let page = page.replace("`agentlog agentlog ", "`agentlog ");
    let note =
        "<!-- Generated from the help text: edit that, then run `BLESS=1 cargo test`. -->\n\n";
    crate::testing::check_generated("docs/commands.md", &format!("{note}{}\n", page.trim_end()));
}
