//! What differs between two steps that were paired, by `diff` or by a replay.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::error::Result;
use crate::event::{Event, EventHash, Known, files_of};
use crate::fold::{Pair, Seq, Trace};
use crate::session::OpenSession;
use crate::store::{Content, Stored};
use crate::value::DataChange;

/// What a step gave: the bytes of its items by name, and of its files by their paths.
#[derive(Default)]
pub(crate) struct Outputs {
    pub(crate) items: BTreeMap<String, Vec<u8>>,
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    /// The short form of each value.
    pub(crate) previews: Value,
}

impl Outputs {
    pub(crate) fn of(view: &OpenSession, content: &mut Content, step: Seq) -> Result<Self> {
        let mut outputs = Self::default();
        view.with_amendments(step)?.iter().try_for_each(|it| outputs.add(it.get(), content))?;
        let previews = outputs.items.get("output").and_then(|it| serde_json::from_slice(it).ok());
        Ok(Self { previews: previews.unwrap_or_default(), ..outputs })
    }

    fn add(&mut self, event: Event<'_>, content: &mut Content) -> Result<()> {
        let items = event.content().filter(|(name, _)| !name.starts_with("file:"));
        let items = items.map(|(name, item)| (name.into_owned(), item, false));
        let files = files_of(event).into_iter().filter_map(|(path, known, is_write)| match known {
            Known::As(item) if is_write => Some((path, item, true)),
            _ => None,
        });
        for (name, item, is_file) in items.chain(files) {
            if let Stored::Present(bytes) = content.read(&item)? {
                if is_file { &mut self.files } else { &mut self.items }.insert(name, bytes);
            }
        }
        Ok(())
    }
}

/// One output of a step, and how it differs.
#[derive(Serialize)]
pub(crate) struct Difference {
    /// Such as `result`, `stdout`, `value df` or `file out.csv`.
    pub(crate) output: String,
    /// Null if either side's bytes are not stored.
    pub(crate) data: Option<DataChange>,
    /// A short form of each side, where there is one.
    pub(crate) before: Option<String>,
    pub(crate) after: Option<String>,
}

/// Each side's first line that the other does not have at that place.
fn first_lines(before: Option<&Vec<u8>>, after: Option<&Vec<u8>>) -> [Option<String>; 2] {
    let texts = [before, after].map(|it| it.map_or(Some(""), |bytes| str::from_utf8(bytes).ok()));
    let [Some(before), Some(after)] = texts else { return [None, None] };
    let same = before.lines().zip(after.lines()).take_while(|(a, b)| a == b).count();
    [before, after].map(|text| text.lines().nth(same).map(|line| line.chars().take(300).collect()))
}

fn differences(pair: &Pair, before: &Outputs, after: &Outputs) -> Vec<Difference> {
    let difference = |(kind, name): &(String, String)| {
        let (item, is_value) = match (kind.as_str(), name.as_str()) {
            ("result", _) => ("result".to_owned(), true),
            ("value", _) => (format!("value:{name}"), true),
            ("reply", "body") => ("response".to_owned(), false),
            ("error", _) => ("error".to_owned(), false),
            ("output" | "content", _) => (name.clone(), false),
            _ => (String::new(), false),
        };
        // A record has a file by the name that the script gave it.
        let is_named =
            |path: &&String| path.ends_with(name.trim_start_matches("./")) || name.ends_with(*path);
        let [old, new] = [before, after].map(|side| match kind.as_str() {
            "file" => {
                side.files.get(name).or_else(|| side.files.get(side.files.keys().find(is_named)?))
            }
            _ => side.items.get(&item),
        });
        let shown = if kind == "result" { kind } else { name };
        let [before, after] = match kind.as_str() {
            "result" | "value" | "argument" => {
                [before, after].map(|side| side.previews[shown].as_str().map(Into::into))
            }
            _ => first_lines(old, new),
        };
        let data = old.zip(new).map(|(old, new)| DataChange::between(name, old, new, is_value));
        let output = match kind.as_str() {
            "output" | "content" => name.clone(),
            _ => format!("{kind} {name}").trim_end().to_owned(),
        };
        Difference { output, data, before, after }
    };
    pair.outputs.iter().map(difference).collect()
}

#[derive(Serialize)]
pub(crate) struct ChangedStep {
    pub(crate) name: String,
    pub(crate) a: Option<EventHash>,
    pub(crate) b: Option<EventHash>,
    pub(crate) changed_inputs: Vec<String>,
    pub(crate) differences: Vec<Difference>,
}

impl ChangedStep {
    pub(crate) fn new(pair: &Pair, old: &Trace, new: &Trace, outputs: [Outputs; 2]) -> Self {
        let input = |(kind, name): &(String, String)| {
            let name = match kind.as_str() {
                "code" | "global" => name.trim_start_matches("__main__:").replace([':', ' '], "."),
                _ => name.clone(),
            };
            format!("{kind} {name}").trim_end().to_owned()
        };
        Self {
            name: new.name.clone(),
            a: old.hash,
            b: new.hash,
            changed_inputs: pair.inputs.iter().map(input).collect(),
            differences: differences(pair, &outputs[0], &outputs[1]),
        }
    }
}
