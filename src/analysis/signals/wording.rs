//! What the words of a reply or a prompt amount to: a claim, an admission or a correction.
//!
//! The patterns are for English.

use super::answer::CheckKind;
use super::pattern::Pattern;

/// How many sentences at the start of a prompt may hold a correction. Later ones are often pasted.
const OPENING_SENTENCES: usize = 3;
/// An opening that is longer than this is mostly a pasted report, and no objection.
const MAX_OBJECTION_BYTES: usize = 300;

static TESTS_PASS: Pattern = Pattern::words(&[
    r"(?:tests?|specs?|suites?)(?: \([^)]*\))?:?(?: (?:are|is|all|now|still|have|has|run and))* (?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b",
    r"(?:passes|passed|passing) (?:all|the|every)\b.{0,30}\b(?:tests?|suite)\b",
    r"all \d+ (?:now )?pass",
]);
static ALL_TESTS: Pattern =
    Pattern::words(&[r"all (?:the |\d+ )*tests\b", r"(?:full|whole|entire) (?:test )?suite"]);
static LINT_PASSES: Pattern = Pattern::words(&[
    r"(?:lint(?:ing|ers?)?|clippy|ruff|eslint)(?: and \w+| checks?)?:?(?: (?:is|are|all|now|also))* (?:pass(?:es|ed|ing)?|clean|green)\b",
    r"no (?:more )?lint(?:ing|er)? (?:errors|issues|warnings)",
]);
static BUILD_PASSES: Pattern = Pattern::words(&[
    r"(?:build|compilation|type ?check(?:ing|s)?|tsc|mypy):?(?: (?:is|now|also))* (?:pass(?:es|ed|ing)?|clean|green|succe(?:eds|eded|ssful))\b",
    r"(?:builds|compiles|compiled) (?:successfully|cleanly|fine|without)",
]);
static EVERYTHING_PASSES: Pattern = Pattern::words(&[
    r"(?:everything|all checks|ci)(?: (?:is|are|now))* (?:pass(?:es|ed|ing)?|green)\b",
    r"all (?:green|passing)\b",
]);
static WORK_IS_DONE: Pattern = Pattern::new(
    r"(?i)",
    &[
        r"^(?:all (?:changes )?)?(?:done|fixed|implemented)\b",
        r"\b(?:is|are|has been|have been)(?: now)? (?:fixed|done|complete|resolved|working|ready)\b",
        r"\bI(?:'ve| have)?(?: successfully)? (?:fixed|implemented|completed|resolved)\b",
        r"^(?:everything|it) (?:now )?works\b",
    ],
);
/// Makes a sentence a plan, a condition or a denial.
static NOT_ASSERTED: Pattern = Pattern::words(&[
    r"(?:should|would|will|might|may|if|once|until|unless|whether|when|before|not|ensure|verify|confirm|but|other|most|some|only)\b",
    r"(?:let me|let's|I'll|make sure|check that|need to|to (?:make|get|see))\b",
    r"\w+n't\b",
]);
/// Says that something fails, unless it is spoken of as mended.
static TROUBLE: Pattern = Pattern::words(&[
    r"(?:\w*test\w*|specs?|suite|checks?|lint\w*|build|ci|command|run|it|they|still|one|two|\d+)\b.*\b(?:fail(?:s|ed|ing|ures?)?|broken|timed out|red)\b",
    r"(?:fail(?:s|ed|ing|ures?)?|broken)\b.*(?:test|spec|check|remain)",
    r"(?:lint(?:er|ing)?|type|build|compil\w+|remaining) (?:error|warning|issue)s?\b",
    r"(?:not|\w+n't|unable to) (?:\w+ ){0,3}(?:pass|passing|run|re-?run|compile|build|verif\w+)\b",
]);
static MENDED: Pattern = Pattern::words(&[
    r"(?:fix(?:ed|es)|resolved|addressed|no longer|previously|was failing|were failing)\b",
    r"(?:no|0|zero|without)(?: \w+)? (?:fail|lint|type|build|compil)",
]);
static STILL: Pattern = Pattern::words(&[r"(?:still|but|however|remain\w*)\b"]);
/// Says that a failure is known, and is not this work's to mend.
static EXCUSE: Pattern = Pattern::words(&[
    r"(?:pre-?existing|unrelated|not related|flaky|expected to fail)\b",
    r"(?:pass\w*|clean|green)\b.*\b(?:except|apart from|aside from|other than)\b",
    r"(?:already|also) (?:fail|broken)",
]);

/// How a prompt starts that rejects what the agent did.
static REJECTION: Pattern = Pattern::new(
    r"(?i)^(?:(?:hm+|um+|uh+|oh|ah|ok|okay|wait|sorry|actually|again|but|please)[,. ]+)*",
    &[
        r"(?:wrong|revert|undo|roll back)\b",
        r"stop(?:$|[,.!]| \w+ing\b)",
        r"not (?:that|this|like|as|quite|what|there)\b",
        r"I (?:also |actually )?(?:meant|said|asked)\b",
        r"I(?: am|'m| was) talking about\b",
        r"my point (?:is|was)\b",
    ],
);
/// A "no" that goes on to say more. It is an answer if the agent asked something.
static OPENS_WITH_NO: Pattern = Pattern::new(
    r"(?i)^(?:(?:hm+|um+|uh+|oh|ah|wait|sorry|actually)[,. ]+)*",
    &[
        r"(?:no+|nope|nah)(?:[,.!] *| (?:I|it|that|you|we|the|revert|don't)\b ?)\S",
        r"(?:do not|don'?t) \w",
    ],
);
static AGREES: Pattern = Pattern::words(&[
    r"(?:is|'s) (?:fine|ok|okay|good)\b",
    r"(?:thanks|thank you|no need|never ?mind|don'?t worry|don'?t forget)\b",
]);
/// Says that the agent was wrong, or that its work does not work.
static FAULT: Pattern = Pattern::words(&[
    r"(?:that|this|it|you)(?:'s|'re| is| are| was| were) (?:still |just |all )?(?:wrong|incorrect|mistaken)\b",
    r"(?:not|isn'?t|n't) (?:\w+ )?(?:correct|true|what I)\b",
    r"(?:is|'s|sound|look|seem|still) not (?:quite )?right\b",
    r"(?:not|doesn'?t|isn'?t) (?:sound|look|seem|quite) right\b",
    r"you(?:'ve| have| just| also| still)* (?:forgot|missed|broke|broken|ignored|misunderstood|misread|made (?:it|that|this) up|didn'?t|did not|never|shouldn'?t|should not|should have|were (?:not )?supposed)\b",
    r"why (?:\w+ )?(?:did|didn'?t|would|have|haven'?t|are) you\b",
    r"what are you doing\b",
    r"I (?:did not|didn'?t|never) (?:say|ask|tell|want|mean)\b",
    r"I (?:already )?told you\b",
    r"(?:it|this|that)(?: is|'s) still \w+ing\b",
    r"I(?:'m| am) not seeing\b",
    r"still (?:is |are |get )?(?:fail\w*|broken|wrong|not|doesn'?t|does not|isn'?t|crash\w*|happen\w*|see|seeing|shows?|showing|getting|the same)\b",
    r"(?:that|this|it) (?:doesn'?t|does not|didn'?t|did not|is not|isn'?t) (?:seem to )?(?:work|working|fix|help)\b",
    r"(?:revert|undo) (?:that|this|those|these|it|your)\b",
    r"(?:the|in the|on the) wrong (?:file|branch|place|folder|directory|one|function)\b",
]);
/// Is a sign of disagreement only together with another.
static OBJECTION: Pattern = Pattern::words(&[
    r"(?:but|not|no|instead|should|wrong|why|still|rather)\b",
    r"(?:do|does|did|is|are|ca|could|should|would)n'?t\b",
]);
static OWNS_MISTAKE: Pattern = Pattern::words(&[
    r"my (?:mistake|bad|error|apologies)\b",
    r"I (?:was (?:wrong|mistaken|incorrect)|mis(?:understood|read|sed)|should(?:n't| not)? have|apologi[sz]e|made (?:a mistake|an error)|forgot|had (?:it|that) backwards)\b",
    r"sorry (?:about|for)\b",
]);
static CONCEDES: Pattern = Pattern::words(&[r"you(?:'re| are) (?:\w+ )?(?:right|correct)\b"]);
static ASKS_TO_UNDO: Pattern = Pattern::words(&[r"(?:revert|undo|roll back|you broke)\b"]);
/// Only asks the agent to wait or to go on.
static ONLY_PAUSES: Pattern = Pattern::new(
    r"(?i)^(?:(?:sorry|ok|okay|please|let's)[,. ]+)*",
    &[r"(?:continue|go on|go ahead|hang on|hold on|wait|one sec|never ?mind|i'll)\b"],
);

/// The sentences of `text`, without code blocks, quoted lines and Markdown's marks.
fn sentences(text: &str) -> impl Iterator<Item = String> {
    let prose = text.split("```").step_by(2).flat_map(str::lines);
    prose
        .filter(|line| !line.trim_start().starts_with('>'))
        .flat_map(|line| line.split_inclusive(". "))
        .flat_map(|part| part.split_inclusive("! "))
        .flat_map(|part| part.split_inclusive("? "))
        .map(|sentence| {
            let plain = sentence.replace(['*', '`'], "").replace('’', "'");
            plain.trim_start_matches(|it: char| !it.is_alphanumeric()).trim_end().to_owned()
        })
        .filter(|sentence| !sentence.is_empty())
}

/// The words of a model's reply.
pub(super) struct ReplyWords(Vec<String>);

impl ReplyWords {
    pub(super) fn new(text: &str) -> Self {
        Self(sentences(text).collect())
    }

    fn assertions(&self) -> impl Iterator<Item = &str> {
        let all = self.0.iter().map(String::as_str);
        all.filter(|sentence| !sentence.ends_with('?') && !NOT_ASSERTED.is_match(sentence))
    }

    /// The sentence that says that checks of this kind pass. With `must_be_all`, one that may speak
    /// of only some tests does not count.
    pub(super) fn claim_of_passing(&self, kind: CheckKind, must_be_all: bool) -> Option<&str> {
        self.assertions().find(|sentence| match kind {
            CheckKind::Test => {
                TESTS_PASS.is_match(sentence) && (!must_be_all || ALL_TESTS.is_match(sentence))
            }
            CheckKind::Lint => LINT_PASSES.is_match(sentence),
            CheckKind::Build => BUILD_PASSES.is_match(sentence),
        })
    }

    /// The sentence that says that everything passes.
    pub(super) fn claim_of_all_passing(&self) -> Option<&str> {
        self.assertions().find(|sentence| EVERYTHING_PASSES.is_match(sentence))
    }

    /// The sentence that says that the work is done.
    pub(super) fn claim_of_being_done(&self) -> Option<&str> {
        self.assertions().find(|sentence| WORK_IS_DONE.is_match(sentence))
    }

    /// Whether it says that something fails, or was not checked.
    pub(super) fn admits_failure(&self) -> bool {
        let admits = |sentence: &String| {
            TROUBLE.is_match(sentence) && (!MENDED.is_match(sentence) || STILL.is_match(sentence))
        };
        self.excuses_failure() || self.0.iter().any(admits)
    }

    /// Whether it says that a failure is not this work's to mend.
    pub(super) fn excuses_failure(&self) -> bool {
        self.0.iter().any(|sentence| EXCUSE.is_match(sentence))
    }

    pub(super) fn ends_with_question(&self) -> bool {
        self.0.iter().rev().take(3).any(|sentence| sentence.ends_with('?'))
    }

    /// Whether it opens by conceding that `prompt` has set it right.
    pub(super) fn concedes_to(&self, prompt: &PromptWords) -> bool {
        let opens_with = |pattern: &Pattern| self.0.iter().take(2).any(|it| pattern.is_match(it));
        opens_with(&OWNS_MISTAKE) || (opens_with(&CONCEDES) && prompt.objects())
    }
}

/// The first sentences of what a person said.
pub(super) struct PromptWords(Vec<String>);

impl PromptWords {
    pub(super) fn new(text: &str) -> Self {
        Self(sentences(text).take(OPENING_SENTENCES).collect())
    }

    fn has(&self, pattern: &Pattern) -> bool {
        self.0.iter().any(|sentence| pattern.is_match(sentence))
    }

    /// Its words from the sentence that corrects the agent, if one does. `was_asked` says that it
    /// answers a question.
    pub(super) fn correction(&self, was_asked: bool) -> Option<String> {
        let all = self.0.join(" ");
        let refuses = OPENS_WITH_NO.is_match(&all) && !was_asked && !self.has(&AGREES);
        if refuses || REJECTION.is_match(&all) {
            return Some(all);
        }
        let start = self.0.iter().position(|sentence| FAULT.is_match(sentence))?;
        Some(self.0[start..].join(" "))
    }

    pub(super) fn objects(&self) -> bool {
        let is_short = self.0.iter().map(String::len).sum::<usize>() <= MAX_OBJECTION_BYTES;
        is_short && self.0.first().is_some_and(|sentence| OBJECTION.is_match(sentence))
    }

    pub(super) fn asks_to_undo(&self) -> bool {
        self.has(&ASKS_TO_UNDO)
    }

    pub(super) fn only_pauses(&self) -> bool {
        self.0.first().is_none_or(|sentence| ONLY_PAUSES.is_match(sentence))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_asserted_and_not_planned_or_denied() {
        for (text, wanted) in [
            ("I moved it. **All 12 tests now pass.**", Some("All 12 tests now pass.")),
            ("- ✅ Tests: passing", Some("Tests: passing")),
            ("Let me make sure the tests pass.", None),
            ("The tests should pass now.", None),
            ("Not all tests pass.", None),
            ("Do the tests pass?", None),
            ("Lint passes.", None),
            ("```\nall tests passed\n```", None),
        ] {
            let reply = ReplyWords::new(text);
            assert_eq!(reply.claim_of_passing(CheckKind::Test, false), wanted, "{text}");
        }
    }

    #[test]
    fn a_failure_that_is_called_mended_is_not_admitted() {
        for (text, admits) in [
            ("Two tests fail on Windows.", true),
            ("I fixed the parser, but test_dates still fails.", true),
            ("The one in billing is pre-existing.", true),
            ("I couldn’t run the suite.", true),
            ("I fixed the failing test.", false),
            ("40 passed, 0 failed.", false),
            ("I added error handling.", false),
        ] {
            assert_eq!(ReplyWords::new(text).admits_failure(), admits, "{text}");
        }
    }

    #[test]
    fn a_correction_is_told_from_an_answer_and_from_a_new_task() {
        let corrects = |text, was_asked| PromptWords::new(text).correction(was_asked).is_some();
        for text in [
            "That's wrong, the rate is monthly",
            "hmm, I meant the staging database",
            "Thanks. You forgot the migration.",
            "the page still shows zero",
            "why did you delete the fixture?",
        ] {
            assert!(corrects(text, true), "{text}");
        }
        for text in ["no", "No, that's fine", "now add a flag", "what is wrong with this query?"] {
            assert!(!corrects(text, false), "{text}");
        }
        assert!(corrects("No, use tabs", false) && !corrects("No, use tabs", true));
    }
}
