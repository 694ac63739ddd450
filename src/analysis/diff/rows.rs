//! Which rows and columns of two tables correspond, and which of those rows differ.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use crate::unified_diff::edits;
use crate::value::{Datum, Table};

/// After this long, matching rows by their order settles for fewer matches than there are.
const TIME_LIMIT: Duration = Duration::from_secs(2);

const MAX_KEYS_TRIED: usize = 4;
/// Rows are matched in place unless that makes so many times as many cells differ.
const PLACE_PREFERENCE: usize = 4;

/// The position of a row or a column in the first table and in the second, where it has one.
pub(crate) type Positions = [Option<usize>; 2];

/// How the second of two tables differs from the first.
pub(crate) struct RowChanges {
    /// The columns of either table, which are matched by name. An index that only counts the rows of
    /// both is left out.
    pub(crate) columns: Vec<Positions>,
    /// The columns of the second table by which rows were matched. Empty if it was by their order.
    pub(crate) key: Vec<usize>,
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

/// One way to match the rows of two tables.
struct Matching {
    key: Vec<usize>,
    rows: Vec<Positions>,
    /// How many cells then differ. Each cell of a row with no partner does.
    cost: usize,
}

impl RowChanges {
    /// Matches rows by the index or the column that explains the most, or else by their order.
    pub(crate) fn between(before: &Table, after: &Table) -> Self {
        let mut columns = match_columns(before, after);
        columns.retain(|[old, new]| !(counts_rows(before, *old) && counts_rows(after, *new)));
        let shared: Vec<_> = (columns.iter())
            .filter_map(|[old, new]| old.zip(*new))
            .map(|(old, new)| {
                SharedColumn::new(new, [&before.columns[old].1, &after.columns[new].1])
            })
            .collect();
        let Matching { key, rows, .. } =
            Matching::best(&shared, after.index_columns(), [before.rows, after.rows]);
        let is_unchanged =
            |row: &Positions| !row.contains(&None) && differing_cells(&shared, *row) == 0;
        let (unchanged, changed) = rows.into_iter().partition(is_unchanged);
        Self { columns, key, changed, unchanged }
    }

    /// Whether unchanged rows stand in another order.
    pub(crate) fn is_reordered(&self) -> bool {
        !self.unchanged.is_sorted_by_key(|[old, _]| *old)
    }
}

impl Matching {
    fn new(shared: &[SharedColumn], key: &[&SharedColumn], rows: Vec<Positions>) -> Self {
        let cost = rows.iter().map(|row| differing_cells(shared, *row)).sum();
        Self { key: key.iter().map(|column| column.position).collect(), rows, cost }
    }

    /// `index_columns` is that of the second table, and `lengths` are the numbers of rows.
    fn best(shared: &[SharedColumn], index_columns: usize, lengths: [usize; 2]) -> Self {
        // A column in which most values changed does not tell which row is which.
        let is_stable =
            |column: &&SharedColumn| column.overlap * 2 >= lengths[0].min(lengths[1]).max(1);
        let stable: Vec<_> = shared.iter().filter(is_stable).collect();
        let (index, others): (Vec<_>, Vec<_>) =
            stable.iter().copied().partition(|column| column.position < index_columns);
        let by_key = |key: &[&SharedColumn]| {
            let keys = cells_by_row(key, lengths);
            let is_distinct =
                |rows: &Vec<_>| rows.iter().collect::<HashSet<_>>().len() == rows.len();
            (!key.is_empty() && keys.iter().all(is_distinct))
                .then(|| Self::new(shared, key, match_by_key(&keys)))
        };
        let keys = [&index[..]].into_iter().chain(others.chunks(1));
        let keyed =
            keys.filter_map(by_key).take(MAX_KEYS_TRIED).min_by_key(|matching| matching.cost);
        let moved = match keyed {
            Some(keyed) if shared.len() > 1 => return keyed,
            Some(keyed) => keyed,
            None => Self::new(shared, &[], match_in_order(&cells_by_row(&stable, lengths))),
        };
        // Where no row came or went, as among a model's predictions, a few could always be taken to have moved.
        let in_place = Self::new(
            shared,
            &[],
            (0..lengths[0].min(lengths[1])).map(|row| [Some(row); 2]).collect(),
        );
        if lengths[0] == lengths[1] && in_place.cost <= moved.cost * PLACE_PREFERENCE {
            in_place
        } else {
            moved
        }
    }
}

fn differing_cells(shared: &[SharedColumn], row: Positions) -> usize {
    let [Some(old), Some(new)] = row else { return shared.len() };
    shared.iter().filter(|column| column.cells[0][old] != column.cells[1][new]).count()
}

/// Whether the column at `position` is an index that is 0, 1, 2 and so on.
fn counts_rows(table: &Table, position: Option<usize>) -> bool {
    position.map(|position| &table.columns[position]).is_some_and(|(name, cells)| {
        **name == *Table::INDEX
            && cells.iter().zip(0_u64..).all(|(cell, row)| *cell == Datum::Number(row.into()))
    })
}

/// For each side, each row's cells in `columns`.
fn cells_by_row(columns: &[&SharedColumn], lengths: [usize; 2]) -> [Vec<Vec<usize>>; 2] {
    [0, 1].map(|side| {
        let row = |at: usize| columns.iter().map(|column| column.cells[side][at]).collect();
        (0..lengths[side]).map(row).collect()
    })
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

/// Matches rows as a diff matches lines.
fn match_in_order([old, new]: &[Vec<Vec<usize>>; 2]) -> Vec<Positions> {
    let mut matches = Vec::new();
    for edit in edits(old, new, Some(Instant::now() + TIME_LIMIT)) {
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
        assert_eq!(found.key, [1]);
        assert_eq!(found.changed, [[Some(1), Some(1)], [None, Some(3)], [Some(2), None]]);
        assert_eq!(found.columns[2], [None, Some(2)]);
        assert!(found.is_reordered());
    }

    #[test]
    fn without_a_key_a_column_that_changed_throughout_does_not_hide_a_removed_row() {
        let found = changes("kind,n\na,1\nb,2\na,3\nc,4\n", "kind,n\na,10\na,30\nc,40\n");
        assert!(found.key.is_empty());
        let expected =
            [[Some(0), Some(0)], [Some(1), None], [Some(2), Some(1)], [Some(3), Some(2)]];
        assert_eq!(found.changed, expected);
    }

    #[test]
    fn lists_of_one_length_are_compared_in_place_unless_their_items_moved() {
        let found = changes("y\n0\n1\n1\n0\n0\n", "y\n1\n1\n0\n0\n0\n");
        assert_eq!(found.changed, [[Some(0); 2], [Some(2); 2]]);
        let sorted = changes("y\n3\n1\n2\n", "y\n1\n2\n3\n");
        assert!(sorted.changed.is_empty() && sorted.is_reordered());
    }

    #[test]
    fn an_index_is_the_key_unless_it_only_counts_the_rows_of_both() {
        let levels = changes(
            "a (index),b (index),n\nx,1,5\nx,2,6\ny,1,7\n",
            "a (index),b (index),n\nx,2,8\ny,1,9\n",
        );
        assert_eq!((levels.key, levels.changed[2]), (vec![0, 1], [Some(0), None]));
        let filtered = changes("(index),n\n0,5\n1,5\n2,6\n", "(index),n\n1,5\n2,6\n");
        assert_eq!(filtered.changed, [[Some(0), None]]);
        let renumbered = changes("(index),n\n0,4\n1,5\n2,6\n", "(index),n\n0,5\n1,6\n");
        assert_eq!((renumbered.columns.len(), renumbered.changed), (1, vec![[Some(0), None]]));
    }

    #[test]
    fn equal_tables_and_empty_ones_have_no_changed_row() {
        assert!(changes("a,a\n1,2\n1,2\n", "a,a\n1,2\n1,2\n").changed.is_empty());
        assert_eq!(changes("a\n", "a\n1\n").changed, [[None, Some(0)]]);
    }
}
