//! The viewer as one file, holding one verified history.

use std::io::Write;

use serde::Serialize;
use serde_json::json;

use super::page::document;
use super::{Cards, Detail, Scene, overview};
use crate::error::{Error, Result};
use crate::event::SessionId;
use crate::governance::verify_session;
use crate::ops::sessions::verified;
use crate::store::{self, Store};

/// The page parses the cards a block at a time, as it needs them.
const CARDS_A_BLOCK: usize = 500;

/// With no `<` in it, nothing in the data can end its element.
fn block(id: &str, data: &impl Serialize) -> Result<String> {
    let json = serde_json::to_string(data).map_err(Error::encoding)?.replace('<', "\\u003c");
    Ok(format!("<script type=\"application/json\" id=\"{id}\">{json}</script>\n"))
}

pub(crate) fn write_file(
    store: &Store,
    session: &SessionId,
    with_content: bool,
    out: &mut dyn Write,
) -> Result<()> {
    // It is opened first, so that it holds no event that was not checked.
    let history = store.history(session)?;
    let scene = Scene::of(store, history.clone(), None)?;
    let verification = verify_session(store, session, Some(history.head()))?;
    verification.damage.first().cloned().map_or(Ok(()), Err)?;
    #[derive(Serialize)]
    struct Bundle {
        scene: Scene,
        about: serde_json::Value,
    }
    let about = json!({
        "overview": overview(store, session)?,
        "verification": verified(&verification, None),
        "with_content": with_content,
        "written_at": store::now(),
        "cards_a_block": CARDS_A_BLOCK,
    });
    out.write_all(document(&block("bundle", &Bundle { scene, about })?, "'none'").as_bytes())
        .map_err(Error::output)?;
    let mut maker = Cards::new(store, if with_content { Detail::Full } else { Detail::Bare });
    let mut cards = Vec::new();
    history.scan(|event| {
        cards.push(maker.card(event)?);
        if cards.len() == CARDS_A_BLOCK || event.seq() + 1 == history.len() {
            let id = format!("cards-{}", event.seq() / CARDS_A_BLOCK as u64);
            out.write_all(block(&id, &std::mem::take(&mut cards))?.as_bytes())
                .map_err(Error::output)?;
        }
        Ok(())
    })
}
