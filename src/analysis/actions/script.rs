//! Follows a shell script to the commands that it runs.
//!
//! Every branch is taken to run. `words` expands the words of each command.

use foldhash::HashSet;
use tree_sitter::Node;

use super::findings::Findings;
use super::programs::{Invocation, Nested, NestedCode, class_command, set_in_environment};
use super::variables::Variables;
use crate::shell::{Redirection, ShellParser, is_among, text_of};

/// How deep constructs, wrappers and inner scripts are followed, all counted together.
const MAX_DEPTH: u32 = 150;
/// How much of one call is read, with loops and functions written out. Each construct costs
/// [`COST_OF_CONSTRUCT`], and each word or inner script its bytes.
pub(super) const MAX_COST: usize = 2 << 20;
const COST_OF_CONSTRUCT: usize = 32;
const WORD_KINDS: &str = "ansi_c_string concatenation expansion raw_string simple_expansion string";
/// Variables that make a program run code which its command does not name.
const VARIABLES_THAT_RUN_CODE: &str =
    "BASH_ENV DYLD_INSERT_LIBRARIES GIT_EXTERNAL_DIFF GIT_SSH GIT_SSH_COMMAND LD_PRELOAD";
const BRANCH_KINDS: &str = "c_style_for_statement case_statement if_statement while_statement";

/// What the constructs around a simple command give it.
#[derive(Default)]
pub(super) struct CommandInputs {
    /// The text that a pipe gives the first command, if the script shows that.
    piped: Option<String>,
    /// The text of a here-document or here-string, which is for the last command.
    here_document: Option<String>,
    /// Arguments that stand after a redirection, and that the parser gives to the redirection.
    late_arguments: Vec<String>,
}

impl CommandInputs {
    fn piped(text: Printed) -> Self {
        Self { piped: text, ..Self::default() }
    }
}

/// The text that a command prints, if the script shows that.
type Printed = Option<String>;

/// Reads the script of one call, and the scripts inside it.
pub(super) struct ScriptReader<'r, 'a> {
    parser: &'r mut ShellParser,
    pub(super) found: &'r mut Findings<'a>,
    pub(super) variables: Variables,
    /// The secret variables that have been expanded, and not just named in quoted text.
    pub(super) expanded_secrets: HashSet<String>,
    depth: u32,
    pub(super) cost: usize,
    /// Whether what is being read runs only under a condition.
    in_branch: bool,
}

/// Adds to `found` what `script` does.
pub(super) fn class_script(parser: &mut ShellParser, script: &str, found: &mut Findings<'_>) {
    let variables = Variables::default();
    ScriptReader {
        parser,
        found,
        variables,
        expanded_secrets: HashSet::default(),
        depth: 0,
        cost: 0,
        in_branch: false,
    }
    .script(script);
}

pub(super) fn named_children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn fields<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

impl ScriptReader<'_, '_> {
    /// Calls `read` one level deeper, unless that passes a limit.
    pub(super) fn within_limits<T: Default>(
        &mut self,
        cost: usize,
        read: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.cost += cost + COST_OF_CONSTRUCT;
        if self.depth >= MAX_DEPTH || self.cost > MAX_COST {
            self.found.past_limit();
            return T::default();
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Calls `read` for a child shell, whose folder and variables end with it.
    fn in_child_shell(&mut self, read: impl FnOnce(&mut Self) -> Printed) -> Printed {
        let (folder, machine) = (self.found.folder.clone(), self.found.machine.clone());
        let variables = self.variables.clone();
        let printed = read(self);
        (self.found.folder, self.found.machine, self.variables) = (folder, machine, variables);
        printed
    }

    fn script(&mut self, script: &str) -> Printed {
        self.within_limits(script.len(), |this| {
            let Some(tree) = this.parser.parse(script) else {
                this.found.past_limit();
                return None;
            };
            if tree.root_node().has_error() {
                this.found.unknown("(not parsed)");
            }
            this.statement(tree.root_node(), script, CommandInputs::default())
        })
    }

    pub(super) fn statement(
        &mut self,
        node: Node<'_>,
        script: &str,
        inputs: CommandInputs,
    ) -> Printed {
        self.within_limits(0, |this| match node.kind() {
            "command" => this.simple_command(node, script, inputs),
            "redirected_statement" => this.redirected(node, script, inputs),
            "pipeline" => this.pipeline(node, script, inputs),
            "list" => this.list(node, script, inputs),
            "subshell" | "command_substitution" | "process_substitution" => {
                this.in_child_shell(|this| this.sequence(node, script, inputs))
            }
            "for_statement" => this.for_loop(node, script),
            "variable_assignment" => this.assignment(node, script),
            "function_definition" => {
                let [name, body] = ["name", "body"].map(|field| node.child_by_field_name(field));
                let definition = script.get(body?.start_byte()..node.end_byte())?;
                this.variables.functions.insert(text_of(name?, script).into(), definition.into());
                None
            }
            "file_redirect" => {
                this.file_redirection(node, script);
                None
            }
            kind if is_among(WORD_KINDS, kind) => {
                this.word(node, script);
                None
            }
            kind => {
                let was_in_branch = this.in_branch;
                this.in_branch |= is_among(BRANCH_KINDS, kind);
                let printed = this.sequence(node, script, inputs);
                this.in_branch = was_in_branch;
                printed
            }
        })
    }

    /// Reads the children of `node` in turn. What they print is known only if there is one.
    pub(super) fn sequence(
        &mut self,
        node: Node<'_>,
        script: &str,
        inputs: CommandInputs,
    ) -> Printed {
        match named_children(node)[..] {
            [only] => self.statement(only, script, inputs),
            ref children => {
                for child in children {
                    self.statement(*child, script, CommandInputs::default());
                }
                None
            }
        }
    }

    /// Reads commands that are joined by `&&` and `||`. The parser nests those to the left.
    fn list(&mut self, mut node: Node<'_>, script: &str, mut inputs: CommandInputs) -> Printed {
        let mut later = Vec::new();
        while let ("list", [first, .., last]) = (node.kind(), &named_children(node)[..]) {
            let is_fallback = node.children(&mut node.walk()).any(|child| child.kind() == "||");
            later.push((*last, is_fallback));
            node = *first;
        }
        self.statement(node, script, CommandInputs::piped(inputs.piped.take()));
        let was_in_branch = self.in_branch;
        while let Some((command, is_fallback)) = later.pop() {
            self.in_branch |= is_fallback;
            let inputs = if later.is_empty() {
                std::mem::take(&mut inputs)
            } else {
                CommandInputs::default()
            };
            self.statement(command, script, inputs);
        }
        self.in_branch = was_in_branch;
        None
    }

    /// Reads the stages of a pipeline. They are not taken for child shells, since the parser may
    /// put the `cd` of `cd x && a 2>&1 | b` into the first.
    fn pipeline(&mut self, node: Node<'_>, script: &str, mut inputs: CommandInputs) -> Printed {
        let mut stages = named_children(node);
        let last = stages.pop()?;
        for stage in stages {
            inputs.piped = self.statement(stage, script, CommandInputs::piped(inputs.piped.take()));
        }
        self.statement(last, script, inputs)
    }

    fn for_loop(&mut self, node: Node<'_>, script: &str) -> Printed {
        let name = text_of(node.child_by_field_name("variable")?, script);
        let words = fields(node, "value").into_iter().flat_map(|word| self.words(word, script));
        let mut values: Vec<_> = words.map(Some).collect();
        if values.is_empty() {
            values.push(None);
        }
        let body = node.child_by_field_name("body")?;
        for value in values {
            self.variables.set(name, value, false);
            self.statement(body, script, CommandInputs::default());
        }
        None
    }

    fn assignment(&mut self, node: Node<'_>, script: &str) -> Printed {
        let name = text_of(node.child_by_field_name("name")?, script);
        if is_among(VARIABLES_THAT_RUN_CODE, name) {
            self.found.unknown(name);
        }
        let value = node.child_by_field_name("value").map(|value| self.word(value, script));
        set_in_environment(
            &mut self.variables.environment,
            name,
            value.as_deref().unwrap_or_default(),
            self.found,
        );
        let appends = text_of(node, script).get(name.len()..).is_some_and(|it| it.starts_with('+'));
        self.variables.set(name, value.filter(|_| !appends), self.in_branch);
        None
    }

    /// Reads a statement with its redirections, which the parser gives to a whole list or pipeline
    /// though they belong to its last command.
    fn redirected(&mut self, node: Node<'_>, script: &str, mut inputs: CommandInputs) -> Printed {
        let body = node.child_by_field_name("body");
        let mut redirections = named_children(node);
        redirections.retain(|child| Some(*child) != body);
        let later = self.inputs_from(&redirections, script, &mut inputs);
        let mut printed = body.and_then(|body| self.statement(body, script, inputs));
        for node in later {
            printed = match node.kind() {
                "file_redirect" => {
                    self.file_redirection(node, script);
                    printed
                }
                // The rest of the line of a here-document, as in `cat <<END | sh`.
                "pipeline" => self.statement(node, script, CommandInputs::piped(printed)),
                _ => self.statement(node, script, CommandInputs::default()),
            };
        }
        printed
    }

    /// Adds to `inputs` what `redirections` give their command. Returns what is to be read after it.
    fn inputs_from<'t>(
        &mut self,
        nodes: &[Node<'t>],
        script: &str,
        inputs: &mut CommandInputs,
    ) -> Vec<Node<'t>> {
        let mut later = Vec::new();
        for &node in nodes {
            match node.kind() {
                "file_redirect" => {
                    for word in fields(node, "destination").into_iter().skip(1) {
                        inputs.late_arguments.extend(self.words(word, script));
                    }
                    later.push(node);
                }
                "herestring_redirect" => {
                    inputs.here_document =
                        named_children(node).pop().map(|word| self.word(word, script));
                }
                "heredoc_redirect" => {
                    let arguments = fields(node, "argument");
                    let mut others = named_children(node);
                    others.retain(|child| {
                        !child.kind().starts_with("heredoc_") && !arguments.contains(child)
                    });
                    for word in arguments {
                        inputs.late_arguments.extend(self.words(word, script));
                    }
                    inputs.here_document = self.here_document(node, script);
                    later.extend(
                        self.within_limits(0, |this| this.inputs_from(&others, script, inputs)),
                    );
                }
                _ => later.push(node),
            }
        }
        later
    }

    /// The text of a here-document. Unless its delimiter is quoted, its substitutions are run.
    fn here_document(&mut self, node: Node<'_>, script: &str) -> Printed {
        let part = |kind| named_children(node).into_iter().find(|child| child.kind() == kind);
        let text = text_of(part("heredoc_body")?, script);
        let is_quoted = text_of(part("heredoc_start")?, script).contains(['\'', '"', '\\']);
        if !is_quoted && (text.contains("$(") || text.contains('`')) {
            // The parser misses some substitutions in a here-document, and none in a string.
            let escaped = text.replace("\\\\", "").replace("\\\"", "").replace('"', "\\\"");
            self.script(&format!(": \"{escaped}\""));
        }
        Some(text.to_owned())
    }

    fn file_redirection(&mut self, node: Node<'_>, script: &str) {
        let Some(redirection) = Redirection::of(node, script) else { return };
        let path = self.word(redirection.target, script);
        let is_descriptor = redirection.takes_descriptor() && path.parse::<u32>().is_ok();
        if let Some(address) =
            ["/dev/tcp/", "/dev/udp/"].iter().find_map(|it| path.strip_prefix(it))
        {
            self.found.contacts(address);
        } else if is_descriptor || redirection.target.kind() == "process_substitution" {
        } else if redirection.writes() {
            self.found.writes(&path);
        } else {
            self.found.reads(&path);
        }
    }

    fn simple_command(
        &mut self,
        node: Node<'_>,
        script: &str,
        mut inputs: CommandInputs,
    ) -> Printed {
        let name = node.child_by_field_name("name").and_then(|name| name.named_child(0));
        let mut words = Vec::new();
        for word in name.into_iter().chain(fields(node, "argument")) {
            words.extend(self.words(word, script));
        }
        // What a variable holds may have been changed in ways that are not followed.
        let written_name = name.map_or("", |name| text_of(name, script));
        if written_name.rsplit('/').next().is_some_and(|name| name.contains(['$', '`'])) {
            self.found.unknown("$COMMAND");
        }
        let mut redirections = Vec::new();
        let mut outer_environment = None;
        for child in named_children(node) {
            match child.kind() {
                "variable_assignment" => {
                    outer_environment.get_or_insert_with(|| self.variables.environment.clone());
                    self.statement(child, script, CommandInputs::default());
                    self.variables.forget_assigned(text_of(child, script));
                }
                "subshell" => drop(self.statement(child, script, CommandInputs::default())),
                "file_redirect" | "herestring_redirect" => redirections.push(child),
                _ => {}
            }
        }
        for redirection in self.inputs_from(&redirections, script, &mut inputs) {
            self.file_redirection(redirection, script);
        }
        words.append(&mut inputs.late_arguments);
        let printed = self.run(&words, inputs.here_document.or(inputs.piped).as_deref());
        if let Some(outer) = outer_environment {
            self.variables.environment = outer;
        }
        printed
    }

    /// Classes the command `words`, and whatever that runs in turn.
    fn run(&mut self, words: &[String], input: Option<&str>) -> Printed {
        let (name, arguments) = words.split_first()?;
        // While a function is being read, its name is that of the program which it may wrap.
        if let Some(body) = self.variables.functions.remove(name) {
            let outer = self.variables.arguments.replace(arguments.to_vec());
            self.script(&body);
            self.variables.arguments = outer;
            self.variables.functions.insert(name.clone(), body);
            return None;
        }
        if is_among("getopts mapfile read readarray", name) {
            arguments.iter().for_each(|variable| self.variables.set(variable, None, false));
        } else if is_among("set shift", name) {
            self.variables.arguments = None;
        }
        let (environment, expanded_secrets) = (&self.variables.environment, &self.expanded_secrets);
        let outcome =
            class_command(&Invocation { words, input, environment, expanded_secrets }, self.found);
        let mut printed = outcome.printed;
        for nested in outcome.nested {
            printed = self.within_limits(0, |this| match nested.is_in_same_shell {
                true => this.run_nested(nested, input),
                false => this.in_child_shell(|this| this.run_nested(nested, input)),
            });
        }
        printed
    }

    fn run_nested(&mut self, nested: Nested, input: Option<&str>) -> Printed {
        if nested.machine.is_some() {
            (self.found.machine, self.found.folder) = (nested.machine, None);
        }
        nested.folder.inspect(|folder| self.found.move_to(folder));
        for (name, value) in nested.assignments.iter().filter_map(|word| word.split_once('=')) {
            set_in_environment(&mut self.variables.environment, name, value, self.found);
        }
        match nested.code {
            NestedCode::Command(words) => {
                self.cost += words.iter().map(|word| word.len() + 1).sum::<usize>();
                self.run(&words, input)
            }
            NestedCode::Script { text, arguments } => {
                if !nested.is_in_same_shell {
                    self.variables.arguments = Some(arguments);
                }
                self.script(&text)
            }
        }
    }
}
