//! Runs a pattern over the index of a session, which it first brings up to date.

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;
use indexmap::map::Entry;

use super::fields::Part;
use super::index::{self, FieldHeader, FieldKind, IndexReader, IndexWriter, NotSearched};
use super::pattern::{Excerpt, Pattern};
use crate::analysis::scope::{Period, ScopedSession};
use crate::error::Result;
use crate::event::{ContentId, EventHash, Timestamp};
use crate::store::{Content, Cursor, History, SearchCache, Store};

/// An event that holds the pattern. A step and its amendments count as one.
pub(crate) struct Match {
    pub(crate) hash: EventHash,
    /// The event that holds the excerpt, which may be an amendment.
    pub(crate) seq: u64,
    pub(crate) time: Timestamp,
    pub(crate) part: Part,
    pub(crate) excerpt: Excerpt,
}

/// What a search found in one session, and where it could not look.
#[derive(Default)]
pub(crate) struct Found {
    /// In log order.
    pub(crate) matches: Vec<Match>,
    /// The items of the wanted parts and period that it could not look in, each with the reason.
    unread: HashMap<ContentId, FieldKind>,
    /// Whether the index lacks text that the store could yet gain, in any part.
    may_gain_text: bool,
    /// Whether its record is known to lack something.
    pub(crate) has_gaps: bool,
}

/// One search, which is put to one session after another.
pub(crate) struct Finder<'a> {
    query: Query<'a>,
    cache: SearchCache,
    content: Content,
    reader: IndexReader,
    not_searched: NotSearched,
    /// The keys of the items that `not_searched` counts.
    counted: HashSet<u64>,
}

/// What to look for, and where.
struct Query<'a> {
    pattern: &'a Pattern,
    /// Empty for all of them.
    parts: &'a [Part],
    period: Period,
}

impl<'a> Finder<'a> {
    /// A search in these `parts`, or in all if there are none. Open the sessions first.
    pub(crate) fn new(
        store: &Store,
        pattern: &'a Pattern,
        parts: &'a [Part],
        period: Period,
    ) -> Result<Self> {
        Ok(Self {
            query: Query { pattern, parts, period },
            cache: store.search_cache(index::VERSION)?,
            content: store.content(),
            reader: IndexReader::default(),
            not_searched: NotSearched::default(),
            counted: HashSet::default(),
        })
    }

    pub(crate) fn find(&mut self, session: &ScopedSession) -> Result<Found> {
        let found = self.find_with_current_index(session)?;
        for (_, why) in found.unread.iter().filter(|(item, _)| self.counted.insert(item.key())) {
            self.not_searched.count(*why);
        }
        Ok(found)
    }

    /// The items that it could not look in, in all the sessions so far.
    pub(crate) fn not_searched(&self) -> NotSearched {
        self.not_searched
    }

    fn find_with_current_index(&mut self, session: &ScopedSession) -> Result<Found> {
        let history = &session.history;
        if session.first_seq() < history.own().start.next_seq {
            // The cache has each log on its own, and an ancestor's may go on past the fork.
            let mut index = Vec::new();
            let mut writer = IndexWriter::new(&mut index, &mut self.content);
            session.scan(|event| writer.add(event))?;
            writer.end_block()?;
            return self.find_in(&index);
        }
        if let Some(cached) = self.cache.load(history) {
            let (mut index, mut end) = (cached.bytes, cached.end);
            let cached_bytes = index.len();
            self.extend(history, &mut index, &mut end)?;
            let found = self.find_in(&index)?;
            // Content that was absent when the index was made may have been added since.
            if !(cached.has_content_grown && found.may_gain_text) {
                if index.len() > cached_bytes {
                    self.cache.save(history, end, &index);
                }
                return Ok(found);
            }
        }
        let (mut index, mut end) = (Vec::new(), history.own_start());
        self.extend(history, &mut index, &mut end)?;
        self.cache.save(history, end, &index);
        self.find_in(&index)
    }

    /// Adds to `index` the events after `end`, and moves that on.
    fn extend(&mut self, history: &History, index: &mut Vec<u8>, end: &mut Cursor) -> Result<()> {
        let mut writer = IndexWriter::new(index, &mut self.content);
        history.scan_from(end, |event| writer.add(event))?;
        writer.end_block()
    }

    fn find_in(&mut self, index: &[u8]) -> Result<Found> {
        let mut collector = Collector::default();
        let open_gaps =
            self.reader.read(index, |field, text| collector.add(&self.query, field, text))?;
        Ok(Found {
            matches: collector.matches.into_values().collect(),
            unread: collector.unread,
            may_gain_text: collector.may_gain_text,
            has_gaps: open_gaps > 0,
        })
    }
}

/// Gathers the matches of one index.
#[derive(Default)]
struct Collector {
    matches: IndexMap<EventHash, Match, foldhash::fast::RandomState>,
    /// The items that hold the pattern, for the fields that repeat them.
    matching_items: HashMap<ContentId, Excerpt>,
    unread: HashMap<ContentId, FieldKind>,
    may_gain_text: bool,
}

impl Collector {
    fn add(&mut self, query: &Query<'_>, field: &FieldHeader, text: &[u8]) {
        let excerpt = match FieldKind::ALL.get(usize::from(field.kind)) {
            Some(FieldKind::Text) => query.pattern.first_in(text).inspect(|excerpt| {
                self.matching_items.insert(field.item, excerpt.clone());
            }),
            Some(FieldKind::Repeat) => self.matching_items.get(&field.item).cloned(),
            Some(why) => {
                self.may_gain_text |= why.may_change();
                self.unread.extend(query.place_if_wanted(field).map(|_| (field.item, *why)));
                None
            }
            None => None,
        };
        let Some(found) = excerpt.and_then(|excerpt| query.as_match(field, excerpt)) else {
            return;
        };
        match self.matches.entry(field.hash) {
            Entry::Occupied(mut other) if found.part < other.get().part => {
                drop(other.insert(found))
            }
            Entry::Occupied(_) => {}
            Entry::Vacant(slot) => drop(slot.insert(found)),
        }
    }
}

impl Query<'_> {
    /// The match that `excerpt` of `field` is, unless the field is of another part or time.
    fn as_match(&self, field: &FieldHeader, excerpt: Excerpt) -> Option<Match> {
        let (part, time) = self.place_if_wanted(field)?;
        Some(Match { hash: field.hash, seq: field.seq, time, part, excerpt })
    }

    /// The part and the time of `field`, if the query asks about both.
    fn place_if_wanted(&self, field: &FieldHeader) -> Option<(Part, Timestamp)> {
        let part = *Part::ALL.get(usize::from(field.part))?;
        let time = Timestamp::from_stored(str::from_utf8(&field.time).ok()?)?;
        let is_wanted =
            (self.parts.is_empty() || self.parts.contains(&part)) && self.period.contains(time);
        is_wanted.then_some((part, time))
    }
}
