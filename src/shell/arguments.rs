//! Tells a program's options from its operands, by the usual conventions.

/// Whether `word` is one of `words`, which are parted by spaces.
pub(crate) fn is_among(words: &str, word: &str) -> bool {
    // Most words are in no list, and `contains` tells that far sooner than splitting does.
    words.contains(word) && words.split_ascii_whitespace().any(|listed| listed == word)
}

/// `words` with each long option written out that is the start of just one of `names`.
pub(crate) fn with_whole_options(words: &[String], names: &str) -> Vec<String> {
    let mut whole = words.to_vec();
    for word in whole.iter_mut().take_while(|word| *word != "--") {
        let end = word.find('=').unwrap_or(word.len());
        let start = &word[..end];
        let matching: Vec<_> =
            names.split_whitespace().filter(|it| it.starts_with(start)).collect();
        if let ([name], true) = (&matching[..], start.len() > 2) {
            word.replace_range(..end, name);
        }
    }
    whole
}

/// The arguments of one command.
///
/// Each way of reading them is told the options that take a value, parted by spaces.
#[derive(Default)]
pub(crate) struct Arguments<'a> {
    /// Each option with its dashes, and its value if it has one. `-rf` gives `-r` and `-f`.
    options: Vec<(String, Option<&'a str>)>,
    pub(crate) operands: Vec<&'a str>,
}

impl<'a> Arguments<'a> {
    /// Reads all of `words`, in which options may follow operands.
    pub(crate) fn of(mut words: &'a [String], with_value: &str) -> Self {
        let mut found = Self::default();
        while let Some((word, rest)) = words.split_first() {
            if word == "--" {
                found.options.push((word.clone(), None));
                found.operands.extend(rest.iter().map(String::as_str));
                break;
            } else if is_option(word) {
                words = found.add_option(word, rest, with_value);
            } else {
                found.operands.push(word);
                words = rest;
            }
        }
        found
    }

    /// Reads the options before the first operand, and returns the words from that operand on.
    pub(crate) fn leading(mut words: &'a [String], with_value: &str) -> (Self, &'a [String]) {
        let mut found = Self::default();
        while let Some((word, rest)) = words.split_first().filter(|(word, _)| is_option(word)) {
            if word == "--" {
                return (found, rest);
            }
            words = found.add_option(word, rest, with_value);
        }
        (found, words)
    }

    /// Adds the option or options in `word`, and returns what is left of the words that follow it.
    fn add_option(&mut self, word: &'a str, rest: &'a [String], with_value: &str) -> &'a [String] {
        let (name, attached) = match word.split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (word, None),
        };
        if word.starts_with("--") || (name.len() > 2 && is_among(with_value, name)) {
            return self.add(name.to_owned(), attached, rest, with_value);
        }
        for (start, letter) in word.char_indices().skip(1) {
            let name = format!("-{letter}");
            if is_among(with_value, &name) {
                let attached = Some(&word[start + letter.len_utf8()..]);
                let attached = attached.filter(|value| !value.is_empty());
                let attached = attached.map(|value| value.trim_start_matches('='));
                return self.add(name, attached, rest, with_value);
            }
            self.options.push((name, None));
        }
        rest
    }

    fn add(
        &mut self,
        name: String,
        attached: Option<&'a str>,
        rest: &'a [String],
        with_value: &str,
    ) -> &'a [String] {
        let next = rest.first().filter(|_| attached.is_none() && is_among(with_value, &name));
        self.options.push((name, attached.or(next.map(String::as_str))));
        &rest[usize::from(next.is_some())..]
    }

    /// Whether it has any of the options in `names`.
    pub(crate) fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| is_among(names, name))
    }

    /// The values of the options in `names`, in order.
    pub(crate) fn values(&self, names: &str) -> impl Iterator<Item = &'a str> {
        self.options.iter().filter(move |(name, _)| is_among(names, name)).filter_map(|it| it.1)
    }

    /// The value of the last of the options in `names`.
    pub(crate) fn value(&self, names: &str) -> Option<&'a str> {
        self.values(names).last()
    }

    /// The operand at `index`, or else the empty string.
    pub(crate) fn operand(&self, index: usize) -> &'a str {
        self.operands.get(index).copied().unwrap_or_default()
    }

    /// The operands after the first `count`.
    pub(crate) fn operands_after(&self, count: usize) -> &[&'a str] {
        self.operands.get(count..).unwrap_or_default()
    }
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}
