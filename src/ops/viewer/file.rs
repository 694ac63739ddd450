//! The data of the viewer as one file: one verified history, and a card for each of its events.

use std::io::Write;
use std::path::PathBuf;

use serde::Serialize;

use super::card::{Card, CardDetail, CardMaker};
use super::overview::{Overview, overview};
use super::scene::Scene;
use crate::error::Result;
use crate::event::{SessionId, Timestamp};
use crate::export::write_file_atomically;
use crate::governance::verify_session;
use crate::ops::context::Context;
use crate::ops::verify::Verified;
use crate::session::SessionChoice;
use crate::store::{self, History};

/// The page parses the cards a block at a time, as it needs them.
const CARDS_A_BLOCK: usize = 500;

/// What to ask of [`write_file`].
pub(crate) struct ViewerFileRequest {
    pub(crate) session: SessionChoice,
    pub(crate) path: PathBuf,
    /// Whether to include prompts, code, outputs and all other content.
    pub(crate) with_content: bool,
}

/// A part of the file. The bundle comes first, and then each block of cards.
pub(crate) enum FilePart<'a> {
    Bundle(&'a Bundle),
    Cards { block: u64, cards: &'a [Card] },
}

/// All that the page needs before it draws.
#[derive(Serialize)]
pub(crate) struct Bundle {
    scene: Scene,
    about: AboutFile,
}

/// What the file holds, and how it was checked.
#[derive(Serialize)]
struct AboutFile {
    overview: Overview,
    verification: Verified,
    with_content: bool,
    written_at: Timestamp,
    cards_a_block: usize,
}

/// Turns a part into the bytes of the file.
type WritePart = fn(&mut dyn Write, FilePart<'_>) -> Result<()>;

/// Verifies a session and writes it to one file, whole or not at all. Returns the session's id.
pub(crate) fn write_file(
    context: &mut Context<'_>,
    request: &ViewerFileRequest,
    write_part: WritePart,
) -> Result<SessionId> {
    let store = context.store_for_copying()?;
    let session = context.session_id(&request.session)?;
    // The history is opened before it is verified, so that it holds no event that was not checked.
    let history = store.history(&session)?;
    let (scene, verification) = context.reading("verifying", None, || {
        let scene = Scene::of(store, history.clone(), None)?;
        verify_session(store, &session, Some(history.head()))
            .map(|verification| (scene, verification))
    })?;
    verification.require_intact()?;
    scene.warnings.iter().for_each(|warning| context.observer.warn(warning));
    let about = AboutFile {
        overview: overview(context, &session)?,
        verification: verification.into(),
        with_content: request.with_content,
        written_at: store::now(),
        cards_a_block: CARDS_A_BLOCK,
    };
    let detail = if request.with_content { CardDetail::Full } else { CardDetail::WithoutContent };
    let fill = |out: &mut dyn Write| {
        write_part(out, FilePart::Bundle(&Bundle { scene, about }))?;
        write_cards(out, &history, CardMaker::new(store, detail), write_part)
    };
    context.reading("exporting", None, || write_file_atomically(store, &request.path, fill))?;
    if request.with_content {
        store.note_copy(&session, &request.path);
    }
    Ok(session)
}

fn write_cards(
    out: &mut dyn Write,
    history: &History,
    mut maker: CardMaker,
    write_part: WritePart,
) -> Result<()> {
    let mut cards = Vec::new();
    history.scan(|event| {
        cards.push(maker.card(event)?);
        if cards.len() == CARDS_A_BLOCK || event.seq() + 1 == history.len() {
            let block = event.seq() / CARDS_A_BLOCK as u64;
            write_part(out, FilePart::Cards { block, cards: &cards })?;
            cards.clear();
        }
        Ok(())
    })
}
