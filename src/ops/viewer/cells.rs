//! The rows in which two tables differ, as the page draws them.

use serde::Serialize;

use super::item::{Shortener, cell_text};
use crate::analysis::{Positions, RowChanges};
use crate::value::{Datum, Table};

/// So many of the first columns are always shown, since they usually tell which row it is.
const LEADING_COLUMNS: usize = 3;
/// So many bytes are shown before the first difference in two long texts.
const LEAD_IN: usize = 60;

/// The rows of a table that differ.
#[derive(Serialize)]
pub(super) struct CellDifference {
    /// Each one's name, and whether each side has it.
    columns: Vec<(String, [bool; 2])>,
    /// How many more columns there are.
    other_columns: usize,
    /// The columns by which rows were matched. Empty if it was by their order.
    key: Vec<String>,
    rows: Vec<ChangedRow>,
    /// How many rows were changed, added and removed, and how many are the same.
    counts: [usize; 4],
    is_reordered: bool,
}

#[derive(Serialize)]
struct ChangedRow {
    positions: Positions,
    /// Each cell on either side. Null where that side lacks the row or the column.
    cells: Vec<[Option<String>; 2]>,
}

impl CellDifference {
    pub(super) fn between(tables: [&Table; 2], shortener: &mut Shortener) -> Self {
        let changes = RowChanges::between(tables[0], tables[1]);
        let column =
            |side: usize, positions: &Positions| Some(&tables[side].columns[positions[side]?]);
        let cells = |row: &Positions, of: &Positions| {
            [0, 1].map(|side| Some(&column(side, of)?.1[row[side]?]))
        };
        // Where only the columns differ, the rows show what is in them.
        let has_other_columns = changes.columns.iter().any(|positions| positions.contains(&None));
        let is_only_columns = changes.changed.is_empty() && has_other_columns;
        let shown =
            shortener.rows(if is_only_columns { &changes.unchanged } else { &changes.changed });

        // In a wide table, the columns that differ are the last to be left out.
        let differs = |of: &Positions| {
            let mut pairs =
                shown.iter().filter(|row| !row.contains(&None)).map(|row| cells(row, of));
            pairs.any(|[old, new]| old != new)
        };
        let mut ranked: Vec<_> = changes.columns.iter().enumerate().collect();
        ranked.sort_by_cached_key(|(at, of)| *at >= LEADING_COLUMNS && !differs(of));
        let mut columns = shortener.columns(&ranked).to_vec();
        columns.sort_unstable();

        let row = |positions: &Positions| {
            let texts =
                columns.iter().map(|(_, of)| differing_texts(cells(positions, of), shortener));
            ChangedRow { positions: *positions, cells: texts.collect() }
        };
        let rows = shown.iter().map(row).collect();
        let heading = |(_, of): &(usize, &Positions)| {
            let name = column(1, of).or(column(0, of)).map_or("", |(name, _)| name);
            (shortener.cell(name), of.map(|position| position.is_some()))
        };
        let count = |sides| {
            changes.changed.iter().filter(|row| row.map(|at| at.is_some()) == sides).count()
        };
        Self {
            columns: columns.iter().map(heading).collect(),
            other_columns: changes.columns.len() - columns.len(),
            key: changes.key.iter().map(|key| tables[1].columns[*key].0.to_string()).collect(),
            rows,
            counts: [
                count([true, true]),
                count([false, true]),
                count([true, false]),
                changes.unchanged.len(),
            ],
            is_reordered: changes.is_reordered(),
        }
    }
}

/// Each side as text, in which any difference between them can be seen.
///
/// Two that would look alike, as `1` and `"1"` do, are given as JSON. Two that are long and start
/// alike are given from shortly before they differ.
pub(super) fn differing_texts(
    sides: [Option<&Datum>; 2],
    shortener: &mut Shortener,
) -> [Option<String>; 2] {
    let mut texts = sides.map(|side| side.map(cell_text));
    if texts[0] == texts[1] && sides[0] != sides[1] {
        texts = sides.map(|side| side.map(Datum::to_string));
    }
    let skipped = match &texts {
        [Some(old), Some(new)]
            if old != new && !(shortener.fits_cell(old) && shortener.fits_cell(new)) =>
        {
            let common = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
            old.floor_char_boundary(common.saturating_sub(LEAD_IN))
        }
        _ => 0,
    };
    shortener.has_cut |= skipped > 0;
    let ellipsis = if skipped > 0 { "…" } else { "" };
    texts.map(|text| text.map(|text| shortener.cell(&format!("{ellipsis}{}", &text[skipped..]))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ops::viewer::Limits;

    #[test]
    fn a_change_in_a_late_column_or_at_the_end_of_a_long_cell_is_shown() {
        let table = |last: &str| {
            let names: Vec<_> = (0..150).map(|column| format!("c{column}")).collect();
            let text =
                format!("{}\n{}{}{last}\n", names.join(","), "0,".repeat(149), "é".repeat(900));
            Datum::of_file("t.csv", text.as_bytes()).table().unwrap()
        };
        let mut shortener = Shortener::new(Limits::START);
        let found = json!(CellDifference::between([&table("old"), &table("new")], &mut shortener));
        let lead_in = "é".repeat(LEAD_IN / 2);
        assert_eq!(found["columns"][39][0], "c149");
        assert_eq!(
            found["rows"][0]["cells"][39],
            json!([format!("…{lead_in}old"), format!("…{lead_in}new")])
        );
        assert!(shortener.has_cut);
    }
}
