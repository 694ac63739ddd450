//! What would let a step be reused, going by the reason that it gave for running again.

const SEPARATE_THE_EFFECT: &str =
    "do its slow part in a statement or function of its own, which only computes a value";

/// A part of a reason, and the advice for it. The first that fits is given.
const ADVICE: [(&str, &str); 17] = [
    ("is unreviewed", "trust it, as with `agentlog judge --run trusted`"),
    ("is provisional", "trust the steps before it, as with `agentlog judge --run trusted`"),
    ("is tainted", "repair or trust the step before it that `agentlog status` names"),
    ("was judged", "if it is right now, trust this run of it"),
    ("a fork dropped it", "if it is right now, trust this run of it"),
    ("`reuse_clock_and_entropy`", "give it a seed and pass it the time, or turn that setting on"),
    ("--pickle", "run with --pickle"),
    ("too large to hash", "keep that value as a table or an array, which is quicker to hash"),
    ("too large", "raise `max_value_size` under [run] in the store's settings, or return less"),
    ("is not stored", "keep its content, and its files within `max_value_size`"),
    ("pyplot", "draw in a statement or function of its own, apart from the slow part"),
    ("it uses a ", "keep that object out of the statement or function that does the slow part"),
    (
        "whose state the scanner cannot see",
        "if that library keeps no state, list it in `stateless_libraries` under [run] in the store's settings",
    ),
    ("started a process", "do its work in this process, as with n_jobs=1"),
    ("it read the clock", "read the clock in a statement of its own"),
    ("cannot be restored", "have it give plain data, tables or models in the place of that value"),
    ("it changed ", SEPARATE_THE_EFFECT),
];

/// What would let a step be reused that ran again for `reason`.
pub(crate) fn advice_for(reason: &str) -> &'static str {
    if reason.ends_with(" changed") || reason == "its code is new" {
        return "trust this run of it; it is then reused until its code or inputs change again";
    }
    let fitting = ADVICE.iter().find(|(part, _)| reason.contains(part));
    fitting.map_or(SEPARATE_THE_EFFECT, |(_, advice)| advice)
}
