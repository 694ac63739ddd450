//! Generates `docs/commands.md` from the parser.

use clap_markdown::MarkdownOptions;

#[test]
fn command_reference_is_current() {
    let options = MarkdownOptions::new().title("Commands".into()).show_footer(false);
    // The page has its own list of commands.
    let command = super::parser::parser().before_help(None).before_long_help(None);
    let page = clap_markdown::help_markdown_command_custom(&command, &options);
    // It puts the program's name before a usage line that has it already.
    let page = page.replace("`agentlog agentlog ", "`agentlog ");
    // Markdown would join the lines of the examples.
    let examples = regex::Regex::new(r"Examples:((?:\n  agentlog .*)+)").unwrap();
    let page = examples.replace_all(&page, |found: &regex::Captures<'_>| {
        format!("```sh{}\n```", found[1].replace("\n  ", "\n"))
    });
    let note =
        "<!-- Generated from the help text: edit that, then run `BLESS=1 cargo test`. -->\n\n";
    crate::testing::check_generated("docs/commands.md", &format!("{note}{}\n", page.trim_end()));
}
