//! Reads CSV and TSV as people save them: with any usual separator, empty rows, and a title.

use csv::StringRecord;

use crate::text::counted;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// The most rows that may stand above the header.
const MAX_TITLE_ROWS: usize = 10;

/// A header and its rows, all of one width.
pub(super) struct DelimitedTable {
    pub(super) names: StringRecord,
    pub(super) rows: Vec<StringRecord>,
    separator: u8,
    title_rows: usize,
}

impl DelimitedTable {
    /// Reads `text`, whose file name suggests the separator `usual`. The error says why it is no table.
    pub(super) fn read(text: &str, usual: u8) -> Result<Self, String> {
        if text.contains('\0') {
            return Err("it holds zero bytes, as UTF-16 without a byte order mark does".into());
        }
        // Excel's way to state the separator.
        if let [b's', b'e', b'p', b'=', stated @ 1..128, b'\r' | b'\n', ..] = text.as_bytes() {
            return Self::split_at(&text[5..], *stated);
        }
        let as_named = Self::split_at(text, usual);
        if as_named.as_ref().is_ok_and(|table| table.names.len() > 1 && table.title_rows == 0) {
            return as_named;
        }
        let others = SEPARATORS
            .into_iter()
            .filter(|other| *other != usual && text.as_bytes().contains(other))
            .map(|other| (other, Self::split_at(text, other)));
        let (mut tables, mut problems) = (Vec::new(), Vec::new());
        for (separator, read) in [(usual, as_named)].into_iter().chain(others) {
            match read {
                Ok(table) => tables.push(table),
                Err(problem) => problems.push((separator, problem)),
            }
        }
        // One column is what any wrong separator gives, so it counts only if the header has no other.
        let first_line = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        problems.sort_by_key(|(separator, _)| !first_line.as_bytes().contains(separator));
        let problem = problems.into_iter().next();
        let is_one_column = problem.as_ref().is_none_or(|(separator, _)| {
            *separator != usual && !first_line.as_bytes().contains(separator)
        });
        tables.retain(|table| table.names.len() > 1 || (is_one_column && table.separator == usual));
        let best = tables.into_iter().min_by_key(|table| (table.names.len() < 2, table.title_rows));
        best.ok_or_else(|| problem.map(|(_, problem)| problem).unwrap_or_default())
    }

    fn split_at(text: &str, separator: u8) -> Result<Self, String> {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(separator).has_headers(false).flexible(true);
        let rows = reader.from_reader(text.as_bytes()).into_records();
        let mut rows = rows.collect::<Result<Vec<_>, _>>().map_err(|cause| cause.to_string())?;
        // In a single column, an empty cell is a missing value.
        if rows.iter().any(|row| row.len() > 1) {
            rows.retain(|row| filled_cells(row) > 0);
        }
        let title_rows = title_rows(&rows);
        let mut rows = rows.into_iter().skip(title_rows);
        let names = rows.next().unwrap_or_default();
        let rows: Vec<_> = rows.collect();
        match rows.iter().find(|row| row.len() != names.len()) {
            None => Ok(Self { names, rows, separator, title_rows }),
            Some(uneven) => Err(format!(
                "split at {:?}, line {} has {} where the header has {}",
                char::from(separator),
                uneven.position().map_or(0, csv::Position::line),
                counted(uneven.len(), "cell"),
                names.len()
            )),
        }
    }

    /// Whether a comma in the column at `at` is a decimal mark, as in `12,50`.
    ///
    /// Semicolons are used where it is. Elsewhere, `1,250` may as well be over a thousand.
    pub(super) fn has_decimal_commas(&self, at: usize) -> bool {
        let cells = || self.rows.iter().filter_map(|row| row.get(at));
        let is_no_thousands =
            |cell: &str| cell.split_once(',').is_some_and(|(_, end)| end.len() != 3);
        self.separator != b','
            && !cells().any(|cell| cell.contains('.'))
            && (self.separator == b';' || cells().any(is_no_thousands))
    }
}

fn filled_cells(row: &StringRecord) -> usize {
    row.iter().filter(|cell| !cell.trim().is_empty()).count()
}

fn has_number(row: &StringRecord) -> bool {
    row.iter().any(|cell| cell.replace(',', ".").trim().parse::<f64>().is_ok_and(f64::is_finite))
}

/// How many rows stand above the header. None do unless a row of names follows them.
fn title_rows(rows: &[StringRecord]) -> usize {
    let width = rows.last().map_or(0, StringRecord::len);
    // A title may hold the separator. So may a header that is too short, over rows of text alone.
    let has_numbers = rows.last().is_some_and(has_number);
    let is_title = |row: &&StringRecord| {
        let is_lone_text = filled_cells(row) == 1 && !row[0].trim().is_empty();
        width > 1 && (is_lone_text || (has_numbers && row.len() < width))
    };
    let titles = rows.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
    let is_header = |row: &StringRecord| row.len() == width && !has_number(row);
    if rows.get(titles).is_some_and(is_header) { titles } else { 0 }
}

#[cfg(test)]
mod tests {
    use crate::value::Datum;

    #[test]
    fn a_table_is_the_same_however_it_was_saved() {
        for text in [
            "id,amount\n1,12.5\n2,8.25\n",
            "id;amount\r\n1;12,5\r\n2;8,25\r\n",
            "id\tamount\n1\t12,5\n2\t8,25",
            "id,amount,\n1, 12.5,\n2, 8.25,\n",
            "id|amount\n1|12.5\n2|8.25",
            "sep=;\nid;amount\n1;12.5\n2;8.25\n",
            "Sales\n\nid,amount\n1,12.5\n,\n \n2,8.25\n,\n",
            "Sales, by id;\n;\nid;amount\n1;12,5\n2;8,25\n",
            "# Sales\n# in euros\nid\tamount\n1\t12.5\n2\t8.25\n",
        ] {
            let utf16: Vec<_> =
                format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            for (name, bytes) in [("t.csv", text.as_bytes()), ("t.TSV", &utf16)] {
                assert_eq!(
                    Datum::of_file(name, bytes).to_string(),
                    r#"[{"id":1,"amount":12.5},{"id":2,"amount":8.25}]"#,
                    "{name} {text:?}"
                );
            }
        }
    }

    #[test]
    fn a_header_is_not_taken_for_a_title() {
        for (text, rows) in [
            (",a\nx,y\n", r#"[{"":"x","a":"y"}]"#),
            ("a,\n1,2\n", r#"[{"a":1,"":2}]"#),
            ("a\nx;y\nz\n", r#"[{"a":"x;y"},{"a":"z"}]"#),
            ("a\tb\n1\t1,250\n", r#"[{"a":1,"b":"1,250"}]"#),
            ("", "[]"),
        ] {
            assert_eq!(Datum::of_file("t.csv", text.as_bytes()).to_string(), rows);
        }
    }

    #[test]
    fn what_is_no_table_says_why() {
        for (text, why) in [
            ("a,b\n1,2\n3\n", "split at ',', line 3 has 1 cell where the header has 2"),
            ("a;b\n1;2;3\n4;5\n", "split at ';', line 2 has 3 cells where the header has 2"),
            ("a\n1,5\n2,5\n", "split at ',', line 2 has 2 cells where the header has 1"),
            ("a\0,\0", "it holds zero bytes, as UTF-16 without a byte order mark does"),
        ] {
            assert_eq!(Datum::parse_file("t.csv", text), Err(why.to_owned()));
        }
    }
}
