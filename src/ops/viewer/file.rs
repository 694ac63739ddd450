//! The data of the viewer as one file: one verified history, and a card for each of its events.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use indexmap::IndexSet;
use serde::Serialize;

use super::card::{Card, CardDetail, CardMaker};
use super::difference::StepDifference;
use super::file_contents::FileContents;
use super::item::Limits;
use super::overview::{ShownIndicator, indicators};
use super::scene::Scene;
use super::spread::FaultUsers;
use crate::analysis::{DiffSide, Fates, OutputChange};
use crate::error::Result;
use crate::event::{SessionId, Timestamp};
use crate::export::write_file_atomically;
use crate::fold::Seq;
use crate::governance::verify_session;
use crate::ops::context::Context;
use crate::ops::verify::Verified;
use crate::session::{OpenSession, SessionChoice};
use crate::store::{self, History, Store};

/// The page parses the cards a block at a time, as it needs them.
const CARDS_A_BLOCK: usize = 500;
/// For how many faults the file says what used them, and for how many changed steps how they differ.
const MAX_FAULTS: usize = 20;
const MAX_DIFFERENCES: usize = 100;

/// What to ask of [`write_file`].
pub(crate) struct ViewerFileRequest {
    pub(crate) session: SessionChoice,
    pub(crate) path: PathBuf,
    /// Whether to include prompts, code, outputs and all other content.
    pub(crate) with_content: bool,
}

/// A part of the file, in the order in which they come.
pub(crate) enum FilePart<'a> {
    Bundle(&'a Bundle),
    Cards { block: u64, cards: &'a [Card] },
    Appendix(&'a Appendix),
}

/// All that the page needs before it draws.
#[derive(Serialize)]
pub(crate) struct Bundle {
    scene: Scene,
    about: AboutFile,
}

/// How the history was checked, and when.
#[derive(Serialize)]
struct AboutFile {
    indicators: Vec<ShownIndicator>,
    verification: Verified,
    written_at: Timestamp,
    cards_a_block: usize,
}

/// What the page needs only later.
#[derive(Serialize)]
pub(crate) struct Appendix {
    contents: FileContents,
    /// For the steps that were last judged to be faults.
    fault_users: BTreeMap<Seq, FaultUsers>,
    /// For a fork, against its parent as it was forked.
    comparison: Option<Comparison>,
}

#[derive(Serialize)]
struct Comparison {
    fates: Fates,
    /// By the `seq` of the fork's step.
    differences: BTreeMap<Seq, StepDifference>,
}

/// Turns a part into the bytes of the file.
type WritePart = fn(&mut dyn Write, FilePart<'_>) -> Result<()>;

/// Verifies a session and writes it to one file, whole or not at all. Returns the session's id, and
/// what the file holds.
pub(crate) fn write_file(
    context: &mut Context<'_>,
    request: &ViewerFileRequest,
    write_part: WritePart,
) -> Result<(SessionId, FileContents)> {
    let store = context.store_for_copying()?;
    let (id, with_content) = (context.session_id(&request.session)?, request.with_content);
    // The history is opened before it is verified, so that it holds no event that was not checked.
    let history = store.history(&id)?;
    let ((mut scene, session), verification) = context.reading("verifying", None, || {
        let opened = Scene::of(store, history.clone(), None)?;
        verify_session(store, &id, Some(history.head())).map(|verification| (opened, verification))
    })?;
    verification.require_intact()?;
    scene
        .record_gaps
        .iter()
        .chain(&scene.warnings)
        .for_each(|warning| context.observer.warn(warning));
    if with_content {
        scene.add_content(&history, &mut store.content())?;
    }
    let about = AboutFile {
        indicators: indicators(context, &id)?,
        verification: verification.into(),
        written_at: store::now(),
        cards_a_block: CARDS_A_BLOCK,
    };
    let detail =
        if with_content { CardDetail::Full(Limits::IN_FILE) } else { CardDetail::WithoutContent };
    let mut contents = FileContents::default();
    let fill = |out: &mut dyn Write| {
        write_part(out, FilePart::Bundle(&Bundle { scene, about }))?;
        contents =
            write_cards(out, &history, CardMaker::new(store, detail, Some(&session)), write_part)?;
        let appendix = Appendix {
            contents: contents.clone(),
            fault_users: fault_users(store, &session, with_content)?,
            comparison: compare_with_parent(store, session, with_content)?,
        };
        write_part(out, FilePart::Appendix(&appendix))
    };
    context.reading("exporting", None, || write_file_atomically(store, &request.path, fill))?;
    if with_content {
        store.note_copy(&id, &request.path);
    }
    Ok((id, contents))
}

fn write_cards(
    out: &mut dyn Write,
    history: &History,
    mut maker: CardMaker<'_>,
    write_part: WritePart,
) -> Result<FileContents> {
    let (mut cards, mut contents) = (Vec::new(), FileContents::default());
    history.scan(|event| {
        let card = maker.card(event)?;
        contents.add(event, &card.items);
        cards.push(card);
        if cards.len() == CARDS_A_BLOCK || event.seq() + 1 == history.len() {
            let block = event.seq() / CARDS_A_BLOCK as u64;
            write_part(out, FilePart::Cards { block, cards: &cards })?;
            cards.clear();
            maker.forget_steps();
        }
        Ok(())
    })?;
    Ok(contents)
}

fn fault_users(
    store: &Store,
    session: &OpenSession,
    with_content: bool,
) -> Result<BTreeMap<Seq, FaultUsers>> {
    let (graph, mut content) = (&session.graph, with_content.then(|| store.content()));
    let verdicts = (0..graph.len()).rev().filter_map(|seq| graph.verdict_at(seq));
    let faults: IndexSet<_> =
        verdicts.filter(|(_, verdict)| verdict.taints()).map(|(step, _)| step).collect();
    let with_users = |fault| Ok((fault, FaultUsers::of(session, fault, content.as_mut())?));
    faults.into_iter().take(MAX_FAULTS).map(with_users).collect()
}

fn compare_with_parent(
    store: &Store,
    fork: OpenSession,
    with_content: bool,
) -> Result<Option<Comparison>> {
    let Some(inherited) = fork.history.inherited() else { return Ok(None) };
    let (parent, fork) =
        (DiffSide::whole(OpenSession::open_uncached(store, inherited)?)?, DiffSide::whole(fork)?);
    let (mut fates, mut differences) = (Fates::of(store, &parent, &fork)?, BTreeMap::new());
    if !with_content {
        fates.code.iter_mut().for_each(|file| file.patch = None);
        return Ok(Some(Comparison { fates, differences }));
    }
    let changed = fates.steps.iter().filter(|step| step.output == OutputChange::Changed);
    let mut content = store.content();
    for (before, after) in
        changed.filter_map(|step| step.before.zip(step.after)).rev().take(MAX_DIFFERENCES)
    {
        let steps = [(&parent.session, before), (&fork.session, after)];
        differences.insert(after, StepDifference::between(steps, &mut content, Limits::IN_FILE)?);
    }
    Ok(Some(Comparison { fates, differences }))
}
