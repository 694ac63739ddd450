//! Groups steps by a key, and ranks the groups by size.

/// The groups that `key` makes of `items`, the largest first, and of equals the earliest.
pub(super) fn largest_first<K: Clone + Eq + std::hash::Hash, T>(
    items: impl IntoIterator<Item = (K, T)>,
) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut at) = (Vec::<(K, Vec<T>)>::new(), foldhash::HashMap::default());
    for (key, item) in items {
        let place = *at.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, group)) => group.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.len()));
    groups
}
