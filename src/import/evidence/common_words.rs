//! The words of five letters or more that are too usual to show where a text came from.

use std::sync::LazyLock;

use foldhash::HashSet;

/// Everyday English, and what tools and programs say whatever they work on.
const WORDS: &str = "about above across actual actually added after again against agent allow \
allowed along already always another answer anything applied apply argument around array assert \
async available await based because before begin behind being below between block branch break \
bring build built bytes called calls cannot catch change changed changes check checked checking \
checks child chunk class clean clear close command commands commit complete completed config const \
contain contains content context continue correct could count create created current default \
define defined delete deleted description directory doing during either empty ensure entire entry \
error errors every everything exactly example except exist existing exists exited expect expected \
export failed failure false field files final finally finished first follow following format found \
function further given going great happen having header hello import include index input inside \
insertion insertions deletion deletions instead issue issues items itself large later length level \
lines local longer looks makes master match matches maybe message method might missing modified \
modify module needed needs never nothing notes number object often option options order origin \
original other others output package passed passing patch perhaps place please point possible present \
previous print private problem proceed process project provided public python rather ready really \
reason record remove removed replace request required response result results return returned \
returns right running script second seconds section seems server session shall shell should shown \
shows simple since small something source start started state status still string success \
successfully summary system table tasks tests thank thanks their there these thing things think \
those three through times title today todos token tokens tools track under unless until update \
updated using value values verify version wants warning where whether which while whole within \
without working works would write written wrong wrote";

static COMMON: LazyLock<HashSet<&[u8]>> =
    LazyLock::new(|| WORDS.split(' ').map(str::as_bytes).collect());

/// Whether `word`, which is in lower case, is one of them.
pub(super) fn is_common(word: &[u8]) -> bool {
    COMMON.contains(word)
}
