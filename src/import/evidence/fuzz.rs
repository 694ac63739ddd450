//! Gives this folder's parsers to the fuzz targets.

use super::pieces::{Reading, for_each_piece};
use super::shell::{CommandFacts, CommandReader};

pub(crate) fn read_command(command: &str) {
    CommandReader::default().read(command, Some("/shop"), &mut CommandFacts::default());
}

pub(crate) fn read_text(text: &str) {
    for is_arguments in [false, true] {
        let reading = Reading { weak_pieces: true, is_arguments, roundings: true };
        for_each_piece(text.as_bytes(), reading, drop);
    }
}
