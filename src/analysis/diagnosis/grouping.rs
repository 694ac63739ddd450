//! Groups steps by a key, and ranks the groups by size.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;

/// Groups `items` by their keys. The largest group comes first, and of equal ones the earliest.
pub(super) fn groups_by_size<K: Clone + Eq + Hash, T>(
    items: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let mut groups = Vec::<(K, Vec<T>)>::new();
    let mut positions = HashMap::default();
    for (key, item) in items {
        let position = *positions.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(position) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups.sort_by_key(|(_, group)| Reverse(group.len()));
    groups
}
