//! Trust that an ancestor has withdrawn since a fork left it, and copying that into the fork.

use serde_json::json;

use super::open::View;
use super::policy::adopt_policy;
use crate::error::{ErrorKind, Result};
use crate::event::{Digest, Draft, Drafter, Payload, SessionId};
use crate::fold::{Trust, Withdrawal, Withdrawals};
use crate::store::{self, History, Segment, Store, Stored};

#[derive(Default)]
pub(crate) struct Inheritance {
    /// In the order to copy them.
    pub(crate) withdrawn: Vec<Withdrawal>,
    /// Ancestors whose later events are damaged, and so may hide a withdrawal.
    pub(crate) unreadable: Vec<SessionId>,
}

impl Inheritance {
    pub(crate) fn of(store: &Store, view: &View, trust: &Trust) -> Result<Self> {
        Self::after(store, view, trust, view.history.ancestors())
    }

    /// What the sessions of `segments` said of the view's steps, after those segments end.
    pub(super) fn after(
        store: &Store,
        view: &View,
        trust: &Trust,
        segments: &[Segment],
    ) -> Result<Self> {
        let mut fold = Withdrawals::new(&view.graph, trust);
        let mut unreadable = Vec::new();
        for ancestor in segments {
            match store.events_after(ancestor, |event| fold.step(event)) {
                Ok(true) => {}
                Err(error) if error.kind() == ErrorKind::Io => return Err(error),
                _ => unreadable.push(ancestor.session.clone()),
            }
            fold.end_ancestor();
        }
        Ok(Self { withdrawn: fold.finish(), unreadable })
    }

    /// Appends a copy of each withdrawal, citing the original, and leaves `view` at the new head.
    pub(super) fn copy_into(&self, store: &Store, view: &mut View) -> Result<()> {
        if self.withdrawn.is_empty() {
            return Ok(());
        }
        let mut drafter = Drafter::new(store.config()?.masker);
        let copies = self.withdrawn.iter().map(|it| copy_of(store, view, it, &mut drafter));
        let copies = copies.collect::<Result<Vec<_>>>()?;
        let appended = store.writer(view.session()).append(&copies).and_then(|it| it.all());
        appended
            .map_err(|error| error.at("an ancestor withdrew trust, which must be copied first"))?;
        view.advance(store.history(view.session())?)
    }
}

/// Changes when the session grows, and when an ancestor does, which may withdraw trust.
pub(crate) fn pulse(store: &Store, history: &History) -> Digest {
    let ancestors = history.ancestors().iter().filter_map(|it| store.summary(&it.session).ok());
    let heads = ancestors.map(|summary| summary.head).chain([history.head()]);
    Digest::of(&heads.flat_map(|head| head.0).collect::<Vec<_>>())
}

/// Brings a session up to date with the policy, and with what its ancestors withdrew, which it returns.
pub(crate) fn copy_withdrawals(store: &Store, view: &mut View) -> Result<Inheritance> {
    adopt_policy(store, view)?;
    if view.history.ancestors().is_empty() {
        return Ok(Inheritance::default());
    }
    view.history.require_head()?;
    let inheritance = Inheritance::of(store, view, &view.trust()?)?;
    inheritance.copy_into(store, view).map(|()| inheritance)
}

/// Copies what `moved` withdrew in its own log, which was once the end of the view's session.
pub(crate) fn copy_moved_withdrawals(
    store: &Store,
    view: &mut View,
    moved: &History,
) -> Result<usize> {
    let trust = view.trust()?;
    let mut fold = Withdrawals::new(&view.graph, &trust);
    moved.scan_from(&mut moved.own_start(), |event| {
        fold.step(event);
        Ok(())
    })?;
    fold.end_ancestor();
    let inheritance = Inheritance { withdrawn: fold.take_all(), unreadable: Vec::new() };
    inheritance.copy_into(store, view).map(|()| inheritance.withdrawn.len())
}

fn copy_of(
    store: &Store,
    view: &View,
    withdrawal: &Withdrawal,
    drafter: &mut Drafter,
) -> Result<Draft> {
    let original = withdrawal.event.get();
    let mut data = original.data().to_value();
    data["subject"] = json!(view.graph.hash(withdrawal.subject));
    data["copied_from"] = json!(withdrawal.origin());
    // A signature holds only in its own place.
    data.as_object_mut().and_then(|data| data.remove("signature"));
    let mut draft =
        drafter.own(&json!({ "event": original.type_name(), "data": data }), store::now())?;
    let mut content = store.content();
    for (name, item) in original.content() {
        if let Stored::Present(bytes) = content.read(&item)? {
            draft.links_mut().content.push(Payload::new(&name, bytes, item.masked, true));
        }
    }
    Ok(draft)
}
