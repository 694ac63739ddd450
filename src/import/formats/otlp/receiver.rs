//! Takes spans as an exporter sends them: a few at a time, children first, and some twice.
//!
//! A step must follow the steps it used, so a span waits in the store until its trace is whole.
//! It is masked and durable while it waits. The trace is then filed as an import would file it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::span::{self, Span};
use super::{Traces, import_spans, session_of, take_spans};
use crate::error::{Error, Result};
use crate::event::{Digest, Drafter, GAP};
use crate::import::ImportReport;
use crate::import::item::{Item, Origin};
use crate::import::ledger::Ledger;
use crate::import::raw::Object;
use crate::import::survey::{Format, Survey};
use crate::import::target::Importer;
use crate::import::transcript::Entry;
use crate::store::{self, Store};

/// What went wrong while traces were filed in their sessions.
pub(crate) struct TraceFiling {
    pub(crate) problems: Vec<crate::import::report::ImportWarning>,
    /// One error for each trace or session that goes on waiting.
    pub(crate) failures: Vec<Error>,
}

impl From<ImportReport> for TraceFiling {
    fn from(report: ImportReport) -> Self {
        let failures = report.failures.into_iter().map(Error::from).collect();
        Self { problems: report.warnings, failures }
    }
}

/// What is remembered of a trace that has been filed, for its retries and its stragglers.
#[derive(Default, Serialize, Deserialize)]
struct Filed {
    session: Option<String>,
    spans: BTreeSet<String>,
}

struct Trace {
    key: Digest,
    spans: Vec<Span>,
    filed: Filed,
}

impl Filed {
    fn of(store: &Store, key: Digest) -> Result<Self> {
        let note = store.incoming().filed(key)?;
        Ok(note.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }
}

impl Trace {
    fn held(store: &Store, key: Digest, filed: Filed) -> Result<Self> {
        let mut spans = Vec::new();
        for (path, json) in store.incoming().read(key)? {
            let batch = serde_json::from_slice::<Vec<Span>>(&json);
            spans.extend(
                batch.map_err(|cause| Error::damaged(format!("{}: {cause}", path.display())))?,
            );
        }
        spans.retain(|span| !filed.spans.contains(&span.id));
        Ok(Self { key, spans, filed })
    }

    fn is_whole(&self) -> bool {
        let here: BTreeSet<_> =
            self.spans.iter().map(|it| &it.id).chain(&self.filed.spans).collect();
        self.spans.iter().flat_map(|span| &span.parent).all(|parent| here.contains(parent))
    }
}

/// Returns how many spans were rejected. The rest are durable, even if the report has failures.
pub(crate) fn receive_traces(store: &Store, json: &str) -> Result<(u64, TraceFiling)> {
    serde_json::from_str::<IgnoredAny>(json)
        .map_err(|cause| Error::refused(format!("the body is not valid JSON: {cause}")))?;
    let export = Entry { json: json.trim_start().to_owned(), ..Entry::default() };
    let is_empty = json.split_whitespace().flat_map(str::chars).eq("{}".chars());
    if !is_empty && !span::is_well_formed(&Object::parse(&export.json)) {
        return Err(Error::refused(
            "the body is no OTLP export: it needs lists of `resourceSpans`, `scopeSpans` and `spans`",
        ));
    }
    let (mut traces, mut rejected) = (Traces::new(), ImportReport::default());
    take_spans(&export, &mut traces, &mut rejected);
    let config = store.config()?;
    let (drafter, mut whole) = (Drafter::new(config.masker), Vec::new());
    let _lock = store.lock_imports()?;
    let mut report = ImportReport::default();
    for (id, mut spans) in traces {
        let key = Digest::of(id.as_bytes());
        let filed = Filed::of(store, key)?;
        spans.retain(|span| !filed.spans.contains(&span.id));
        if spans.is_empty() {
            continue;
        }
        spans.iter_mut().try_for_each(|span| span.seal(&drafter, config.content))?;
        let is_root = |span: &Span| span.parent.as_ref().is_none_or(|it| filed.spans.contains(it));
        let json = serde_json::to_vec(&spans).map_err(Error::encoding)?;
        // A long trace is not read again and again while its root is still to come.
        if store.incoming().hold(key, &json, spans.iter().any(is_root))? {
            match Trace::held(store, key, filed) {
                Ok(trace) => whole.extend(Some(trace).filter(Trace::is_whole)),
                Err(error) => report.fail(store.root(), error),
            }
        }
    }
    file(store, whole, &mut report)?;
    Ok((rejected.warning_count, report.into()))
}

/// Files, as far as they go, the traces that have gained nothing for `idle`.
pub(crate) fn file_waiting_traces(store: &Store, idle: Duration) -> Result<TraceFiling> {
    let mut report = ImportReport::default();
    if store.incoming().waiting(idle)?.is_empty() {
        return Ok(report.into());
    }
    let _lock = store.lock_imports()?;
    // They are filed together, so that those of one conversation are put in order.
    let mut due = Vec::new();
    for key in store.incoming().waiting(idle)? {
        match Filed::of(store, key).and_then(|filed| Trace::held(store, key, filed)) {
            Ok(trace) => due.push(trace),
            Err(error) => report.fail(store.root(), error),
        }
    }
    file(store, due, &mut report).map(|()| report.into())
}

/// A trace that cannot be filed goes on waiting.
fn file(store: &Store, traces: Vec<Trace>, report: &mut ImportReport) -> Result<()> {
    let (config, mut quiet) = (store.config()?, store.reopen());
    quiet.keep_current();
    let importer = Importer::new(&quiet, config.masker, config.content);
    let mut sessions = BTreeMap::<_, Vec<_>>::new();
    for mut trace in traces {
        let Some(first) = trace.spans.first() else {
            store.incoming().release(trace.key)?;
            continue;
        };
        let home =
            trace.filed.session.get_or_insert_with(|| session_of(&first.trace, &trace.spans));
        sessions.entry(home.clone()).or_default().push(trace);
    }
    for (session, traces) in sessions {
        let outcome = file_in(&importer, &session, traces, report);
        if let Err(error) = outcome {
            report.fail(store.root(), error.at("spans are waiting to be filed"));
        }
    }
    Ok(())
}

fn file_in(
    importer: &Importer<'_>,
    session: &str,
    mut traces: Vec<Trace>,
    report: &mut ImportReport,
) -> Result<()> {
    let (root, format, blank) = (importer.store.root(), Format::Otlp, Entry::default());
    let survey = |session: &str, started| Survey {
        started: Some(started),
        family: Some(format.name().to_owned()),
        ..Survey::new(root, format, Some(session.to_owned()), &Object::default())
    };
    let gap = |key: &str, cause| {
        Origin { entry: &blank, time: None }.custom(GAP, format!("{key}:gap")).set("cause", cause)
    };
    let (mut spans, mut is_straggling) = (Vec::new(), false);
    for trace in &mut traces {
        let named = trace.spans.iter().find_map(|span| Some((span, span.conversation.as_ref()?)));
        let is_apart = |(span, its): &(&Span, &String)| span.trace == session && *its != session;
        if let Some((span, conversation)) = named.filter(is_apart) {
            let note = gap(&span.key_of(&span.id), "trace_filed_apart");
            import_spans(
                importer,
                &survey(conversation, store::now()),
                Vec::new(),
                |_, _| Some(note),
                report,
            )?;
        }
        is_straggling |=
            trace.spans.iter().flat_map(|it| &it.parent).any(|it| trace.filed.spans.contains(it));
        trace.filed.spans.extend(trace.spans.iter().map(|span| span.id.clone()));
        spans.append(&mut trace.spans);
    }
    let started =
        spans.iter().filter_map(|span| span::time(span.start)).min().unwrap_or_else(store::now);
    let if_late = |ledger: &Ledger, items: &[Item]| {
        let mut new = items.iter().filter(|item| item.is_step() && ledger.get(&item.key).is_none());
        let late =
            new.find(|item| is_straggling || (item.time.is_some() && item.time < ledger.latest));
        late.map(|item| gap(&item.key, "spans_out_of_order"))
    };
    import_spans(importer, &survey(session, started), spans, if_late, report)?;
    traces.iter().try_for_each(|trace| {
        let note = serde_json::to_vec(&trace.filed).map_err(Error::encoding)?;
        importer.store.incoming().note_filed(trace.key, &note)?;
        importer.store.incoming().release(trace.key)
    })
}
