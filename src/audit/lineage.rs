//! Finds a file or table among what the steps of a history wrote.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{Error, Result, excerpt};
use crate::event::{Access, ContentId, Digest, Event, MAX_CONTENT_BYTES, Place};
use crate::store::{Content, History, Stored};

pub(crate) struct Lineage {
    /// The name that the log has for it.
    pub(crate) name: String,
    pub(crate) places: Vec<Place<'static>>,
    /// The ids that the file on disk has in this store; `None` if it cannot be read.
    pub(crate) on_disk: Option<Vec<ContentId>>,
}

/// The path or table name of an access by `event`; `None` for a path that was not kept.
pub(crate) fn place_name(
    place: &Place<'_>,
    event: Event<'_>,
    content: &mut Content,
) -> Result<Option<String>> {
    let id = match place {
        Place::File(name) | Place::Table(name) => return Ok(Some(name.to_string())),
        Place::PrivateFile(id) => id,
    };
    let item = event.content().map(|(_, item)| item).find(|item| item.id == *id);
    Ok(match item.map(|item| content.read(&item)).transpose()? {
        Some(Stored::Present(bytes)) => Some(String::from_utf8_lossy(&bytes).into()),
        _ => None,
    })
}

/// What was written under `typed`: that very name, its absolute path, or else the end of a path.
///
/// A path that was not kept can only be recognised whole, by its id.
pub(crate) fn lineage(
    history: &History,
    content: &mut Content,
    typed: &str,
) -> Result<Option<Lineage>> {
    let absolute =
        std::path::absolute(typed).map_or(typed.to_owned(), |path| path.display().to_string());
    let spellings = [typed, typed.trim_start_matches("./"), &absolute];
    let mut known_ids = Vec::new();
    for spelling in spellings {
        known_ids.extend(
            content.ids_of(Digest::of(spelling.as_bytes()))?.into_iter().map(|id| (id, spelling)),
        );
    }
    let mut written = BTreeMap::new();
    history.scan(|event| {
        for write in Access::list(event, event.data().get("writes")) {
            if let std::collections::btree_map::Entry::Vacant(slot) =
                written.entry(write.place.key())
            {
                let known = known_ids.iter().find(|(id, _)| write.place == Place::PrivateFile(*id));
                let name = place_name(&write.place, event, content)?
                    .or(known.map(|(_, name)| (*name).to_owned()));
                slot.insert(name.map(|name| (name, owned(write.place))));
            }
        }
        Ok(())
    })?;
    let mut found: Vec<_> = written.into_values().flatten().collect();
    let is_exact = |name: &str| spellings.contains(&name.trim_start_matches("./"));
    let ends_in = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|rest| rest.ends_with(['/', '\\']))
    };
    if found.iter().any(|(name, _)| is_exact(name)) {
        found.retain(|(name, _)| is_exact(name));
    } else {
        found.retain(|(name, _)| {
            ends_in(name, spellings[1]) || ends_in(&absolute, name.trim_start_matches("./"))
        });
        found.sort_by(|a, b| a.0.cmp(&b.0));
        if let Some([(first, _), (second, _)]) = found.array_windows().find(|[a, b]| a.0 != b.0) {
            return Err(Error::refused(format!(
                "`{}` could be {first} or {second}",
                excerpt(typed)
            ))
            .hint("give more of the path"));
        }
    }
    let Some((name, _)) = found.first().cloned() else {
        return Ok(None);
    };
    let on_disk =
        digest_of_file(typed.as_ref()).map(|digest| content.ids_of(digest)).transpose()?;
    Ok(Some(Lineage { name, places: found.into_iter().map(|(_, place)| place).collect(), on_disk }))
}

fn owned(place: Place<'_>) -> Place<'static> {
    match place {
        Place::File(path) => Place::File(Cow::Owned(path.into())),
        Place::Table(name) => Place::Table(Cow::Owned(name.into())),
        Place::PrivateFile(id) => Place::PrivateFile(id),
    }
}

fn digest_of_file(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_CONTENT_BYTES as u64)?;
    std::fs::read(path).ok().map(|bytes| Digest::of(&bytes))
}
