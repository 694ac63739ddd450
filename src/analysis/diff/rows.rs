//! Which rows and columns of two tables correspond, and which of those rows differ.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::unified_diff::edits;
use crate::value::{Datum, Table};

/// After this long, matching rows by their order settles for fewer matches than there are.
const TIME_LIMIT: Duration = Duration::from_secs(2);

/// The position of a row or a column in the first table and in the second, where it has one.
pub(crate) type Positions = [Option<usize>; 2];

/// How the second of two tables differs from the first.
pub(crate) struct RowChanges {
    /// Every column of either table. They are matched by name.
    pub(crate) columns: Vec<Positions>,
    /// The column of the second table by which rows were matched. `None` if it was by their order.
    pub(crate) key: Option<usize>,
    /// The rows that were added or removed, or that differ in a column which both tables have.
    pub(crate) changed: Vec<Positions>,
    /// The other rows.
    pub(crate) unchanged: Vec<Positions>,
}

/// A column that both tables have, with a number in place of each distinct value.
struct SharedColumn {
    /// Its position in the second table.
    position: usize,
    cells: [Vec<usize>; 2],
    /// How many cells of the second table have an equal one in the first, wherever that stands.
    overlap: usize,
}

impl RowChanges {
    /// Matches rows by a column whose values are distinct and mostly unchanged, or else by their order.
    pub(crate) fn between(before: &Table, after: &Table) -> Self {
        let columns = match_columns(before, after);
        let shared: Vec<_> = (columns.iter())
            .filter_map(|[old, new]| old.zip(*new))
            .map(|(old, new)| {
                SharedColumn::new(new, [&before.columns[old].1, &after.columns[new].1])
            })
            .collect();
        // A column in which most values changed does not tell which row is which.
        let is_stable =
            |column: &&SharedColumn| column.overlap * 2 >= before.rows.min(after.rows).max(1);
        let stable: Vec<_> = shared.iter().filter(is_stable).collect();
        let keys = stable.iter().rev().filter(|column| column.is_distinct());
        let key = keys.max_by_key(|column| column.overlap);
        let rows = match key {
            Some(key) => match_by_key(&key.cells),
            None => match_in_order(&stable, [before.rows, after.rows]),
        };
        let is_unchanged = |positions: &Positions| match *positions {
            [Some(old), Some(new)] => {
                shared.iter().all(|column| column.cells[0][old] == column.cells[1][new])
            }
            _ => false,
        };
        let (unchanged, changed) = rows.into_iter().partition(is_unchanged);
        Self { columns, key: key.map(|key| key.position), changed, unchanged }
    }

    /// Whether unchanged rows stand in another order.
    pub(crate) fn is_reordered(&self) -> bool {
        !self.unchanged.is_sorted_by_key(|[old, _]| *old)
    }
}

impl SharedColumn {
    fn new(position: usize, sides: [&[Datum]; 2]) -> Self {
        let mut numbers = HashMap::default();
        let cells = sides.map(|cells| {
            let number = |cell: &Datum| {
                let next = numbers.len();
                *numbers.entry(cell.to_string()).or_insert(next)
            };
            cells.iter().map(number).collect::<Vec<_>>()
        });
        let mut counts = vec![[0, 0]; numbers.len()];
        for (side, cells) in cells.iter().enumerate() {
            cells.iter().for_each(|number| counts[*number][side] += 1);
        }
        let overlap = counts.iter().map(|[old, new]: &[usize; 2]| old.min(new)).sum();
        Self { position, cells, overlap }
    }

    fn is_distinct(&self) -> bool {
        self.cells.iter().all(|cells| cells.iter().collect::<HashSet<_>>().len() == cells.len())
    }
}

/// Columns that share a name are matched in their order.
fn match_columns(before: &Table, after: &Table) -> Vec<Positions> {
    let keys = [before, after].map(|table| {
        let mut counts = HashMap::<&str, usize>::default();
        let names = table.columns.iter().map(|(name, _)| &**name);
        names
            .map(|name| (name, *counts.entry(name).and_modify(|count| *count += 1).or_default()))
            .collect()
    });
    match_by_key(&keys)
}

/// Matches equal keys, of which each side has none twice. In the order of the second side, and then
/// those that only the first has.
fn match_by_key<K: std::hash::Hash + Eq>([old, new]: &[Vec<K>; 2]) -> Vec<Positions> {
    let mut unmatched: HashMap<_, _> = old.iter().zip(0..).collect();
    let mut matches: Vec<_> =
        new.iter().enumerate().map(|(at, key)| [unmatched.remove(key), Some(at)]).collect();
    matches.extend(old.iter().filter_map(|key| unmatched.get(key)).map(|at| [Some(*at), None]));
    matches
}

/// Matches rows as a diff matches lines, by their cells in `columns`.
fn match_in_order(columns: &[&SharedColumn], lengths: [usize; 2]) -> Vec<Positions> {
    let [old, new] = [0, 1].map(|side| {
        let row = |at| columns.iter().map(|column| column.cells[side][at]).collect::<Vec<usize>>();
        (0..lengths[side]).map(row).collect::<Vec<_>>()
    });
    let mut matches = Vec::new();
    for edit in edits(&old, &new, Some(Instant::now() + TIME_LIMIT)) {
        let (mut old, mut new) = (edit.old_range(), edit.new_range());
        while let positions @ ([Some(_), _] | [_, Some(_)]) = [old.next(), new.next()] {
            matches.push(positions);
        }
    }
    matches
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(before: &str, after: &str) -> RowChanges {
        let table = |text: &str| Datum::of_file("t.csv", text.as_bytes()).table().unwrap();
        RowChanges::between(&table(before), &table(after))
    }

    #[test]
    fn rows_are_matched_by_a_key_wherever_they_stand() {
        let found = changes("n,id\n1,a\n2,b\n3,c\n4,d\n", "n,id,new\n4,d,\n9,b,\n1,a,\n5,e,\n");
        assert_eq!(found.key, Some(1));
        assert_eq!(found.changed, [[Some(1), Some(1)], [None, Some(3)], [Some(2), None]]);
        assert_eq!(found.columns[2], [None, Some(2)]);
        assert!(found.is_reordered());
    }

    #[test]
    fn without_a_key_a_column_that_changed_throughout_does_not_hide_a_removed_row() {
        let found = changes("kind,n\na,1\nb,2\na,3\nc,4\n", "kind,n\na,10\na,30\nc,40\n");
        assert_eq!(found.key, None);
        let expected =
            [[Some(0), Some(0)], [Some(1), None], [Some(2), Some(1)], [Some(3), Some(2)]];
        assert_eq!(found.changed, expected);
    }

    #[test]
    fn equal_tables_and_empty_ones_have_no_changed_row() {
        assert!(changes("a,a\n1,2\n1,2\n", "a,a\n1,2\n1,2\n").changed.is_empty());
        assert_eq!(changes("a\n", "a\n1\n").changed, [[None, Some(0)]]);
    }
}
