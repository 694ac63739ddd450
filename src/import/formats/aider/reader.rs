//! Makes steps of a session's entries.

use foldhash::HashSet;

use super::edits::with_slashes;
use super::entries::{Author, Entry, HELP_QUESTION, entries};
use super::history::SessionText;
use super::questions::Permissions;
use super::usage::{usage_before_reply, usage_in};
use super::workspace::Workspace;
use crate::event::Usage;
use crate::import::file::TranscriptFile;
use crate::import::formats::conversation::{
    AgentRecord, Conversation, MAIN_AGENT, Prompt, Response,
};
use crate::import::input::transcript::JsonRecord;
use crate::import::location::ProjectHint;
use crate::text::paths::in_folder;

/// How the linter's report starts. After `/lint`, Aider logs it as if it had been typed.
const LINT_REPORT: &str = "# Fix any errors below";
/// What stands before the pages that Aider adds to the question of a `/help`.
const HELP_PAGES: &str = "\n# Relevant docs:";

/// The state of the reading of one session.
#[derive(Default)]
pub(super) struct Reader<'a> {
    pub(super) conversation: Conversation,
    pub(super) entries: &'a [Entry],
    /// The index of the entry after the one that is being read.
    pub(super) next: usize,
    pub(super) permissions: Permissions,
    pub(super) workspace: Workspace,
    folder: Option<String>,
    main_model: ModelSetting,
    editor_model: ModelSetting,
    /// Whether the editor model is the one that replies, on an architect's behalf.
    is_editor_at_work: bool,
    /// Whether a model has been asked, and has not replied.
    is_waiting: bool,
    /// Whether anything has been typed. Text before that is no reply.
    has_begun: bool,
    /// The last reply, without its reasoning.
    last_reply: String,
    /// The key of the last reply, while its tokens may yet follow.
    reply_without_usage: Option<String>,
    usage_of_next_reply: Option<Usage>,
    files_in_chat: HashSet<String>,
    /// The indexes of the latest entries, if those are notices that made no step.
    other_notices: Vec<usize>,
}

/// A model, and the edit format that it is asked for.
#[derive(Default)]
struct ModelSetting {
    name: Option<String>,
    format: String,
}

/// The steps of `session`. None has a time, since Aider writes down only when a session began.
pub(super) fn read(file: &TranscriptFile, session: &SessionText) -> Conversation {
    let entries = entries(&session.text);
    let mut reader = Reader { entries: &entries, ..Reader::default() };
    let mut record = JsonRecord::placeholder(&file.path);
    record.line = session.first_line;
    record.json = session.text.lines().next().unwrap_or_default().to_owned();
    let start = AgentRecord::new(&record, file.started, MAIN_AGENT);
    if file.started.is_some() {
        reader.conversation.keep(start, "heading", "heading");
    }
    if let Some(ProjectHint::Folder(folder)) = &file.project {
        reader.conversation.place(start, "place", folder.clone(), None);
        reader.folder = Some(folder.clone());
    }
    if let Some(command_line) = entries.first().filter(|entry| entry.author == Author::Aider) {
        reader.permissions = Permissions::of_command_line(&command_line.text);
        reader.conversation.set_permission_mode(reader.permissions.mode());
    }
    record.json.clear();
    while let Some(entry) = entries.get(reader.next) {
        reader.next += 1;
        record.line = session.first_line + entry.line as u64;
        reader.read_entry(AgentRecord::new(&record, None, MAIN_AGENT), entry);
    }
    reader.keep_other_notices(AgentRecord::new(&record, None, MAIN_AGENT));
    reader.conversation
}

/// The key of the step that `entry` makes. Aider only appends, so its line stays the same.
fn key_of(entry: &Entry) -> String {
    format!("line:{}", entry.line)
}

impl Reader<'_> {
    fn read_entry(&mut self, at: AgentRecord<'_>, entry: &Entry) {
        let index = self.next - 1;
        if entry.author != Author::Aider {
            self.keep_other_notices(at);
        }
        match entry.author {
            Author::Person => self.read_typed(at, entry),
            Author::Model if self.has_begun => self.read_reply(at, entry),
            Author::Aider if entry.text.is_empty() || self.read_notice(at, entry) => {}
            Author::Aider | Author::Model => self.other_notices.push(index),
        }
    }

    /// Keeps the notices that made no step, as one record.
    fn keep_other_notices(&mut self, at: AgentRecord<'_>) {
        let notices: Vec<_> = self.other_notices.drain(..).map(|at| &self.entries[at]).collect();
        let Some((first, last)) = notices.first().zip(notices.last()) else { return };
        let texts: Vec<_> = notices.iter().map(|notice| notice.text.as_str()).collect();
        let record = at.origin.record.with_json(texts.join("\n"));
        let key = format!("notices:{}-{}", first.line, last.line);
        self.conversation.keep(AgentRecord::new(&record, None, MAIN_AGENT), &key, "notices");
    }

    fn read_typed(&mut self, at: AgentRecord<'_>, entry: &Entry) {
        let (key, text) = (key_of(entry), entry.text.trim());
        self.has_begun = true;
        // An answer that holds for several questions is logged as if each had been typed.
        if text == "<blank>" || (text.contains("(Y)es/(N)o") && text.contains("]: ")) {
            return;
        }
        let is_plan = !self.last_reply.is_empty()
            && text.split_whitespace().eq(self.last_reply.split_whitespace())
            && (self.main_model.format == "architect" || self.follows_architect_command());
        (self.is_editor_at_work, self.reply_without_usage) = (is_plan, None);
        self.last_reply.clear();
        self.is_waiting = is_plan || !text.starts_with(['/', '!']);
        if is_plan {
            return;
        }
        if text.starts_with(LINT_REPORT) {
            self.conversation.context(at, &key, "notification", Some(text.to_owned()));
        } else if self.is_waiting {
            let help = text.strip_prefix(HELP_QUESTION).and_then(|it| it.split_once(HELP_PAGES));
            let typed = help.map_or(text, |(question, _)| question.trim());
            let prompt = Prompt { text: Some(typed.to_owned()), ..Prompt::default() };
            self.conversation.prompt(at, &key, prompt);
            if let Some((_, pages)) = help {
                let pages = Some(pages.trim().to_owned());
                self.conversation.context(at, &format!("{key}:help"), "reminder", pages);
            }
        } else if let Some(command) = shell_command_in(text) {
            self.conversation.typed_command(at, &key, command, None);
        } else {
            self.conversation.context(at, &key, "command", Some(text.to_owned()));
        }
    }

    /// Whether the last prompt was given with `/architect`. Aider logs the command, and then its
    /// text again.
    fn follows_architect_command(&self) -> bool {
        let earlier = self.entries[..self.next - 1].iter().rev();
        let mut typed = earlier.filter(|entry| entry.author == Author::Person).take(2);
        typed.any(|entry| entry.text.starts_with("/arch"))
    }

    fn model(&self) -> &ModelSetting {
        if self.is_editor_at_work { &self.editor_model } else { &self.main_model }
    }

    fn read_reply(&mut self, at: AgentRecord<'_>, entry: &Entry) {
        let (thinking, text) = split_reasoning(&entry.text);
        let response = Response {
            model: self.model().name.clone(),
            usage: self.usage_of_next_reply.take(),
            text: Some(text.to_owned()),
            thinking: thinking.map(str::to_owned),
            ..Response::default()
        };
        self.conversation.response(at, &key_of(entry), response);
        let format = self.model().format.clone();
        self.workspace.start_reply(text, &format);
        text.clone_into(&mut self.last_reply);
        (self.reply_without_usage, self.is_waiting) = (Some(key_of(entry)), false);
    }

    /// Adds what a notice says. False if it made no step, or says more than the step does.
    fn read_notice(&mut self, at: AgentRecord<'_>, entry: &Entry) -> bool {
        let (key, text) = (key_of(entry), entry.text.as_str());
        if let Some(usage) = usage_in(text) {
            // With no reply before them, they are the tokens of an empty one.
            let key = self.reply_without_usage.take().unwrap_or(key);
            let model = self.model().name.clone();
            let response = Response { model, usage: Some(usage), ..Response::default() };
            self.conversation.response(at, &key, response);
            self.is_waiting = false;
        } else if let Some(usage) = usage_before_reply(text) {
            self.usage_of_next_reply = Some(usage);
        } else if text.starts_with("^C") && std::mem::take(&mut self.is_waiting) {
            self.conversation.interruption(at, &key, Some(text.to_owned()));
        } else if let Some(error_type) = error_type_of(text) {
            self.conversation.error(at, &key, error_type, Some(text.to_owned()));
            (self.is_waiting, self.reply_without_usage) = (false, None);
        } else if text.starts_with(LINT_REPORT) {
            let report = format!("{text}\n{}", self.take_rest_of_report());
            self.conversation.context(at, &key, "notification", Some(report));
        } else if let Some(name) = added_file(text) {
            self.add_file(at, entry, name);
        } else if self.read_outcome(at, entry) {
            self.is_waiting = text.starts_with("The LLM did not conform");
        } else {
            self.note_state(at, entry);
            return false;
        }
        true
    }

    /// Takes the notices up to the next one that says something of its own, as one text.
    pub(super) fn take_rest_of_report(&mut self) -> String {
        const OPENINGS: [&str; 9] = [
            "Commit ",
            "Applied edit to ",
            "Tokens: ",
            "litellm.",
            "^C",
            "Only ",
            "Attempt to fix ",
            "Fix lint errors ",
            "You can use /undo ",
        ];
        let is_part = |entry: &&Entry| {
            entry.author == Author::Aider && !OPENINGS.iter().any(|it| entry.text.starts_with(it))
        };
        let parts = self.entries[self.next..].iter().take_while(is_part);
        let parts: Vec<_> = parts.map(|entry| entry.text.as_str()).collect();
        self.next += parts.len();
        parts.join("\n").trim().to_owned()
    }

    /// Notes that the model is shown the file `name` from now on. Its text is not recorded.
    pub(super) fn add_file(&mut self, at: AgentRecord<'_>, entry: &Entry, name: &str) {
        if self.files_in_chat.insert(name.to_owned()) {
            let path = [in_folder(self.folder.as_deref(), &with_slashes(name))];
            let step = at.origin.context(key_of(entry), "file_added", Some(name.to_owned()));
            self.conversation.step(at, step.files("reads", &path, &path));
        }
    }

    /// Notes what a notice that is kept as a record says about the entries after it.
    fn note_state(&mut self, at: AgentRecord<'_>, entry: &Entry) {
        let text = entry.text.as_str();
        match text.split_once(": ") {
            Some(("Model" | "Models" | "Main model", rest)) => self.main_model = setting_in(rest),
            Some(("Editor model", rest)) => self.editor_model = setting_in(rest),
            _ if text.starts_with("Retrying in ") => self.is_waiting = true,
            _ if text.starts_with("Dropping all files")
                || text.starts_with("All files dropped") =>
            {
                self.files_in_chat.clear();
            }
            _ => {}
        }
        let dropped =
            text.strip_prefix("Removed ").and_then(|it| it.strip_suffix(" from the chat"));
        if let Some(name) = dropped {
            self.files_in_chat.remove(name.trim_start_matches("read-only file "));
        }
        if let Some(question) = self.read_question(at, entry).filter(|it| it.is_accepted()) {
            // Each of these has Aider call the model again by itself.
            self.is_waiting |= question.text.starts_with("Attempt to fix ")
                || (question.text.starts_with("Add ") && question.text.contains("file"));
        }
    }
}

/// The model and format in `gpt-4o with diff edit format, …`.
fn setting_in(announcement: &str) -> ModelSetting {
    let name = announcement.split([' ', ',']).next().filter(|name| name.len() <= 200);
    let format = announcement.split_once(" edit format").and_then(|(it, _)| it.rsplit(' ').next());
    ModelSetting { name: name.map(str::to_owned), format: format.unwrap_or_default().to_owned() }
}

/// The shell command that a typed `/run`, `!`, `/test` or `/git` runs.
fn shell_command_in(typed: &str) -> Option<&str> {
    let git = typed.strip_prefix('/').filter(|command| command.starts_with("git "));
    let other = ["!", "/run ", "/test "].iter().find_map(|opening| typed.strip_prefix(opening));
    git.or(other).map(str::trim)
}

/// The reasoning at the start of `reply`, and the rest of it.
fn split_reasoning(reply: &str) -> (Option<&str>, &str) {
    let split = || {
        let (tag, rest) = reply.strip_prefix('<')?.split_once('>')?;
        if !tag.starts_with("thinking-content-") && tag != "think" {
            return None;
        }
        Some(rest.split_once(&format!("</{tag}>")).unwrap_or((rest, "")))
    };
    split().map_or((None, reply), |(thinking, text)| (Some(thinking.trim()), text.trim()))
}

fn error_type_of(notice: &str) -> Option<&'static str> {
    let name = notice.split_once(": ").map_or("", |(name, _)| name);
    let is_of_api = (name.starts_with("litellm.") && !name.contains(' '))
        || ["Unexpected error", "BadRequestError", "Error during API call"].contains(&name);
    let is_at_limit = notice.starts_with("Model ") && notice.ends_with(" has hit a token limit!");
    (is_of_api || is_at_limit).then_some("api_error")
}

/// The file that `notice` says was added to the chat.
fn added_file(notice: &str) -> Option<&str> {
    const ENDINGS: [&str; 3] = [" to the chat", " to the chat (read-only)", " to read-only files"];
    let rest = notice.strip_prefix("Added ")?.trim_end_matches('.');
    let name = ENDINGS.iter().find_map(|ending| rest.strip_suffix(ending))?;
    (!name.ends_with(" of output") && !name.contains(" files from directory ")).then_some(name)
}
