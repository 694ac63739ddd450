//! A model's reply as a tree of plain elements, so that the page never parses recorded text.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

/// A reply that nests deeper is shown as it was written.
const MAX_DEPTH: usize = 24;

/// Text, or an element that the page knows by its `tag`. None loads anything, or leads anywhere.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Node {
    Text(String),
    Element {
        tag: &'static str,
        /// For a numbered list, its first number.
        #[serde(skip_serializing_if = "Option::is_none")]
        start: Option<u64>,
        children: Vec<Node>,
    },
}

/// Parses `text` as Markdown. HTML in it stays text, and a link is followed by its address.
pub(super) fn parse(text: &str) -> Option<Vec<Node>> {
    children(&mut Parser::new_ext(text, Options::ENABLE_TABLES), MAX_DEPTH)
}

/// The nodes up to the end of the element that is open. `None` if they nest deeper than `depth`.
fn children(events: &mut Parser<'_>, depth: usize) -> Option<Vec<Node>> {
    let element = |tag, children| Node::Element { tag, start: None, children };
    let mut nodes = Vec::new();
    while let Some(event) = events.next() {
        nodes.push(match event {
            Event::End(_) => break,
            Event::Start(tag) => opened_by(&tag, children(events, depth.checked_sub(1)?)?),
            Event::Code(code) => element("code", vec![Node::Text(code.to_string())]),
            Event::Rule => element("hr", Vec::new()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                Node::Text(text.to_string())
            }
            _ => Node::Text("\n".to_owned()),
        });
    }
    Some(nodes)
}

fn opened_by(tag: &Tag<'_>, mut children: Vec<Node>) -> Node {
    if let Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } = tag
        && !matches!(&children[..], [Node::Text(label)] if **label == **dest_url)
    {
        children.push(Node::Text(format!(" ({dest_url})")));
    }
    let start = if let Tag::List(start) = tag { *start } else { None };
    let tag = match tag {
        Tag::Paragraph | Tag::HtmlBlock => "p",
        Tag::Heading { .. } => "heading",
        Tag::BlockQuote(_) => "blockquote",
        Tag::CodeBlock(_) => "pre",
        Tag::List(Some(_)) => "ol",
        Tag::List(None) => "ul",
        Tag::Item => "li",
        Tag::Table(_) => "table",
        Tag::TableHead => "thead",
        Tag::TableRow => "tr",
        Tag::TableCell => "td",
        Tag::Emphasis => "em",
        Tag::Strong => "strong",
        _ => "span",
    };
    Node::Element { tag, start, children }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_stays_text_and_a_link_shows_where_it_leads() {
        let link = json!({ "tag": "span", "children": ["here", " (javascript:x)"] });
        assert_eq!(
            json!(parse("a <b> [here](javascript:x)")),
            json!([{ "tag": "p", "children": ["a ", "<b>", " ", link] }])
        );
    }

    #[test]
    fn a_reply_that_nests_too_deep_is_not_parsed() {
        assert!(parse(&format!("{} a", ">".repeat(20))).is_some());
        assert!(parse(&format!("{} a", ">".repeat(100_000))).is_none());
    }
}
