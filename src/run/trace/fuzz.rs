//! The fuzz target for the log that traced processes write, any of which can write anything there.

use super::lineage::Lineage;
use super::places::Places;
use super::record::Record;
use crate::testing::fuzz::Target;

pub(crate) fn process_traces() -> Target {
    let records = [
        ("S 1 0 1 1 0", "/shop\0/bin/sh\0sh\0-c\0make\0"),
        ("F 2 1 2 1 0", ""),
        ("S 2 1 3 0 0", "/shop\0/bin/sort\0sort\0"),
        ("r 2 1 4 7 1", "/shop/in"),
        ("w 2 1 5 8 0", "/shop/out"),
        ("O 2 1 5 9 0", ""),
        ("F 3 1 6 1 0", ""),
        ("X 3 1 7 0 0", "/shop\0/bin/static\0static\0"),
        ("I 3 1 7 9 0", ""),
        ("a 3 1 8 8 1", "/shop/out"),
        ("p 3 1 8 10 11", ""),
        ("c 3 1 8 80 0", ""),
        ("E 2 1 9 0 0", ""),
        ("m 3 1 10 0 0", "/shop/out\0/shop/done\0"),
        ("d 3 1 11 0 0", "/shop/in\0"),
        ("E 3 1 12 1 0", ""),
    ];
    let seed = records.map(|(start, text)| format!("{start} {}\n{text}", text.len())).concat();
    Target::new([seed], 1, |mut log| {
        let places = Places { project: "/shop".into(), own: ["/store".into(), "/trace".into()] };
        let mut lineage = Lineage::new(places, Some(80), (1, vec!["make".into()]), <_>::default());
        while let Some((record, length)) = Record::read(log) {
            lineage.read(record);
            lineage.report_ended();
            log = &log[length..];
        }
        lineage.finish(Some(0), 13);
    })
}
