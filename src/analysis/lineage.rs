//! Which step produced a file or table, and from what.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::preview::is_snapshot;
use crate::error::{Error, Result, excerpt};
use crate::event::own::ContentCopied;
use crate::event::{Access, ContentId, ContentRef, Digest, EventHash, MAX_CONTENT_BYTES, Resource};
use crate::fold::{Graph, Seq};
use crate::session::OpenSession;
use crate::store::{Content, History, StoredItem};
use crate::text::paths::{is_absolute, last_part, plain};

/// Where a file or table came from.
pub(crate) struct Lineage {
    /// The name that the log has for it.
    pub(crate) name: String,
    /// The last live step that wrote it; failing that, the last of all.
    pub(crate) producer: Seq,
    /// Whether what the producer did was to remove it.
    pub(crate) is_removed: bool,
    /// The other steps that wrote it, in log order.
    pub(crate) other_writers: Vec<Seq>,
    /// What the producer and its upstream read, latest first. `None` is a path that was not kept.
    pub(crate) reads: Vec<(Seq, Option<String>)>,
    /// Whether the file on disk is what the producer wrote, where both are known.
    pub(crate) matches_disk: Option<bool>,
}

/// What the whole store shows of a file that is on disk here.
#[derive(Default)]
pub(crate) struct FileInRecord {
    /// Its paths in this checkout and in the copies of its project, in their plain form.
    pub(crate) paths: Vec<String>,
    /// The steps that wrote it and do not list it, as with a here-document, each with its path.
    pub(crate) unlisted_writers: Vec<(EventHash, String)>,
}

/// A file or table that was written, under its name.
type Written<'a> = (String, &'a PlaceUses);

/// All that the steps of a history did with one file or table.
struct PlaceUses {
    name: PlaceName,
    /// In log order.
    readers: Vec<Seq>,
    writes: Vec<StepWrite>,
}

/// The name of a file or table.
enum PlaceName {
    InLog(String),
    /// A path that is stored as content, and so may not have been kept.
    InContent(ContentRef),
}

/// A step that wrote to a place, and what it wrote, if it says.
#[derive(Clone, Copy)]
struct StepWrite {
    step: Seq,
    content: Option<ContentId>,
    is_removal: bool,
    /// Whether a hook found it after the step, so that a part of the step may have made it.
    is_found_later: bool,
}

impl PlaceUses {
    /// No uses of `place` yet.
    fn of(place: &Resource<'_>) -> Self {
        let name = match place {
            Resource::File(name) | Resource::Table(name) => PlaceName::InLog(name.to_string()),
            Resource::PrivateFile(path) => PlaceName::InContent(*path),
        };
        Self { name, readers: Vec::new(), writes: Vec::new() }
    }

    /// The name of the file or table. `None` for a path that was not kept, unless it is one of
    /// `guesses`.
    fn name(&self, content: &mut Content, guesses: &[&str]) -> Result<Option<String>> {
        let item = match &self.name {
            PlaceName::InLog(name) => return Ok(Some(name.clone())),
            PlaceName::InContent(item) => item,
        };
        if let StoredItem::Present(bytes) = content.read(item)? {
            return Ok(Some(String::from_utf8_lossy(&bytes).into()));
        }
        for guess in guesses {
            if content.names(item.id, Digest::of(guess.as_bytes()))? == Some(true) {
                return Ok(Some((*guess).to_owned()));
            }
        }
        Ok(None)
    }
}

/// Reads the whole history, and gathers the uses of each file and table.
fn uses_by_place(history: &History, graph: &Graph) -> Result<Vec<PlaceUses>> {
    let mut places = BTreeMap::new();
    history.scan(|event| {
        let seq = event.seq() as Seq;
        let Some(step) = graph.amended_at(seq).or(graph.is_step(seq).then_some(seq)) else {
            return Ok(());
        };
        let facts = event.facts();
        for (list, is_write) in [(facts.reads, false), (facts.writes, true)] {
            for access in Access::list(event, list) {
                let uses = places
                    .entry(access.place.key())
                    .or_insert_with(|| PlaceUses::of(&access.place));
                if is_write {
                    uses.writes.push(StepWrite {
                        step,
                        content: access.content,
                        is_removal: access.is_absent,
                        is_found_later: is_snapshot(event),
                    });
                } else {
                    uses.readers.push(step);
                }
            }
        }
        Ok(())
    })?;
    Ok(places.into_values().collect())
}

/// The lineage of what was written under `typed`: that very name, its absolute path, or else the
/// end of a path. A path that was not kept can only be recognised whole.
pub(crate) fn lineage(
    history: &History,
    graph: &Graph,
    content: &mut Content,
    typed: &str,
) -> Result<Option<Lineage>> {
    let places = uses_by_place(history, graph)?;
    let [relative, absolute] = spellings_of(typed);
    let mut written = written_places(&places, content, typed)?;
    keep_matching(&mut written, [&relative, &absolute])?;
    lineage_of_writes(graph, content, typed, &places, &written)
}

/// Like [`lineage`], where `typed` is a file on disk here.
///
/// A whole path counts only if it is that file's, or failing that one of those in `file`. So a file
/// of the same name in another folder does not.
pub(crate) fn lineage_of_file(
    session: &OpenSession,
    content: &mut Content,
    typed: &str,
    file: &FileInRecord,
) -> Result<Option<Lineage>> {
    let mut places = uses_by_place(&session.history, &session.graph)?;
    let writers: foldhash::HashMap<_, _> = file.unlisted_writers.iter().cloned().collect();
    for step in 0..session.graph.len() {
        if let Some(path) = writers.get(&session.graph.hash(step)) {
            let write = StepWrite { step, content: None, is_removal: false, is_found_later: false };
            let name = PlaceName::InLog(path.clone());
            // First, so that what a hook found after the same step has the last word.
            places.insert(0, PlaceUses { name, readers: Vec::new(), writes: vec![write] });
        }
    }
    let [relative, absolute] = spellings_of(typed);
    let on_disk = Path::new(typed).canonicalize().ok();
    let is_here = |name: &str| {
        name == absolute
            || (last_part(name) == last_part(typed)
                && Path::new(name).canonicalize().ok() == on_disk)
    };
    let is_copy = |name: &str| file.paths.contains(&plain(&name.replace('\\', "/")));
    let (mut whole, mut written): (Vec<_>, Vec<_>) = written_places(&places, content, typed)?
        .into_iter()
        .partition(|(name, _)| is_absolute(name));
    match whole.iter().any(|(name, _)| is_here(name)) {
        true => whole.retain(|(name, _)| is_here(name)),
        false => whole.retain(|(name, _)| is_copy(name)),
    }
    match whole.is_empty() {
        true => keep_matching(&mut written, [&relative, &absolute])?,
        false => written.retain(|(name, _)| name.trim_start_matches("./") == relative),
    }
    whole.extend(written);
    lineage_of_writes(&session.graph, content, typed, &places, &whole)
}

/// `typed` without a leading `./`, and as an absolute path.
fn spellings_of(typed: &str) -> [String; 2] {
    let absolute =
        std::path::absolute(typed).map_or(typed.to_owned(), |path| path.display().to_string());
    [typed.trim_start_matches("./").to_owned(), absolute]
}

/// The `places` that were written and whose names are known.
///
/// A path whose folder was erased gets the one name that fits it, if that was first written later.
fn written_places<'a>(
    places: &'a [PlaceUses],
    content: &mut Content,
    typed: &str,
) -> Result<Vec<Written<'a>>> {
    let [relative, absolute] = spellings_of(typed);
    let mut written = Vec::new();
    for uses in places.iter().filter(|uses| !uses.writes.is_empty()) {
        written.extend(uses.name(content, &[&relative, &absolute])?.map(|name| (name, uses)));
    }
    for index in 0..written.len() {
        let (copy, erased) = &written[index];
        let PlaceName::InContent(item) = erased.name else { continue };
        if !copy.contains(ContentCopied::MARKER) {
            continue;
        }
        let fits = |(name, uses): &&Written<'_>| {
            uses.writes[0].step > erased.writes[0].step
                && ContentCopied::could_be_path(copy, item.size, name)
        };
        let names: BTreeSet<_> =
            written.iter().filter(fits).map(|(name, _)| name.clone()).collect();
        if let Ok([name]) = <[String; 1]>::try_from(Vec::from_iter(names)) {
            written[index].0 = name;
        }
    }
    Ok(written)
}

/// The lineage of the one file or table that all of `written` stand for.
fn lineage_of_writes(
    graph: &Graph,
    content: &mut Content,
    typed: &str,
    places: &[PlaceUses],
    written: &[Written<'_>],
) -> Result<Option<Lineage>> {
    let [relative, absolute] = spellings_of(typed);
    let mut writes: Vec<_> = written.iter().flat_map(|(_, uses)| &uses.writes).copied().collect();
    writes.sort_by_key(|write| write.step);
    writes.dedup_by(|later, earlier| {
        later.is_found_later && graph.all_parts(later.step).contains(&earlier.step)
    });
    let last = writes.iter().rfind(|write| graph.is_live(write.step)).or(writes.last());
    let Some(&StepWrite { step: producer, content: wrote, is_removal, .. }) = last else {
        return Ok(None);
    };
    let place = written.iter().find(|(_, uses)| uses.writes.iter().any(|it| it.step == producer));
    let mut other_writers: Vec<_> =
        writes.iter().map(|write| write.step).filter(|step| *step != producer).collect();
    other_writers.dedup();
    let upstream = graph.with_upstream([producer].into_iter());
    let mut reads = Vec::new();
    for uses in places {
        if let Some(reader) = uses.readers.iter().rfind(|step| upstream[**step as usize]) {
            reads.push((*reader, uses.name(content, &[&relative, &absolute])?));
        }
    }
    reads.sort_by(|a, b| (b.0, &a.1).cmp(&(a.0, &b.1)));
    let compared = wrote.and_then(|id| Some(content.names(id, digest_of_file(typed.as_ref())?)));
    let is_back = is_removal && Path::new(typed).exists();
    let matches_disk = if is_back { Some(false) } else { compared.transpose()?.flatten() };
    Ok(Some(Lineage {
        name: place.map(|(name, _)| name.clone()).unwrap_or_default(),
        producer,
        is_removed: is_removal,
        other_writers,
        reads,
        matches_disk,
    }))
}

/// The files and tables that `steps` wrote or removed, in that order and each once. A path that was
/// not kept is left out.
pub(crate) fn places_changed_by(
    session: &OpenSession,
    content: &mut Content,
    steps: impl Iterator<Item = Seq>,
) -> Result<Vec<String>> {
    let (mut seen, mut names) = (foldhash::HashSet::default(), Vec::new());
    for seq in steps.flat_map(|step| [step].into_iter().chain(session.amendments_of(step))) {
        let event = session.event(seq)?;
        for write in Access::list(event.get(), event.get().facts().writes) {
            if seen.insert(write.place.key()) {
                names.extend(PlaceUses::of(&write.place).name(content, &[])?);
            }
        }
    }
    Ok(names)
}

/// Keeps the entries whose names match the path that was typed: exactly, or if none does, by one
/// ending in the other. Refuses if that leaves two different names.
fn keep_matching<T>(named: &mut Vec<(String, T)>, [relative, absolute]: [&str; 2]) -> Result<()> {
    let plain = |name: &str| name.trim_start_matches("./").to_owned();
    let is_exact = |name: &str| [relative, absolute].contains(&plain(name).as_str());
    if named.iter().any(|(name, _)| is_exact(name)) {
        named.retain(|(name, _)| is_exact(name));
        return Ok(());
    }
    let ends_in = |long: &str, short: &str| {
        long.strip_suffix(short).is_some_and(|rest| rest.ends_with(['/', '\\']))
    };
    named.retain(|(name, _)| ends_in(name, relative) || ends_in(absolute, &plain(name)));
    named.sort_by(|a, b| a.0.cmp(&b.0));
    match named.array_windows().find(|[a, b]| a.0 != b.0) {
        Some([(first, _), (second, _)]) => {
            Err(Error::refused(format!("`{}` could be {first} or {second}", excerpt(relative)))
                .hint("give more of the path"))
        }
        None => Ok(()),
    }
}

/// The digest of a regular file that is small enough to have been stored, if it can be read.
fn digest_of_file(path: &Path) -> Option<Digest> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MAX_CONTENT_BYTES as u64)?;
    std::fs::read(path).ok().map(|bytes| Digest::of(&bytes))
}
