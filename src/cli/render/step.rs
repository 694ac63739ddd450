//! A step in a few words, wherever a command has to name one.

use super::steps::state_word;
use crate::analysis::{about, title};
use crate::cli::output::{DIM, HASH, Paint};
use crate::error::Result;
use crate::event::signer_of;
use crate::fold::{Seq, Trust};
use crate::session::OpenSession;
use crate::store::{Content, Store, Stored};
use crate::text::clip;

pub(in crate::cli) struct Steps<'a> {
    pub(in crate::cli) view: &'a OpenSession,
    pub(in crate::cli) content: Content,
    paint: Paint,
}

impl<'a> Steps<'a> {
    pub(in crate::cli) fn new(store: &Store, view: &'a OpenSession, paint: Paint) -> Self {
        Self { view, content: store.content(), paint }
    }

    pub(in crate::cli) fn short(&self, seq: Seq) -> String {
        self.paint.with(HASH, self.view.graph.hash(seq).short())
    }

    /// Its hash, what it is, and where its content was kept, what it was about.
    pub(in crate::cli) fn describe(&mut self, step: Seq) -> Result<String> {
        let (short, what) = (self.short(step), self.what(step)?);
        Ok(format!("{short}  {what}"))
    }

    /// Like [`Steps::describe`], with the state in a column after the hash.
    pub(in crate::cli) fn with_state(&mut self, trust: &Trust, step: Seq) -> Result<String> {
        let state = self.paint.state(
            trust.state(step),
            format_args!("{:11}", state_word(self.view.graph.is_glue(step), trust.state(step))),
        );
        Ok(format!("{}  {state}  {}", self.short(step), self.what(step)?))
    }

    fn what(&mut self, step: Seq) -> Result<String> {
        let event = self.view.event(step)?;
        let gone = if self.view.graph.is_live(step) || !self.view.graph.is_step(step) {
            ""
        } else {
            " (no longer live)"
        };
        let about = about(event.get(), &mut self.content)?
            .map_or(String::new(), |about| format!("  {}", self.paint.with(DIM, about)));
        Ok(format!("{}{gone}{about}", title(event.get()).0))
    }

    /// Who gave the verdict at `seq`, when and why.
    pub(in crate::cli) fn verdict(&mut self, seq: Seq) -> Result<String> {
        let event = self.view.event(seq)?;
        let (data, time) = (event.get().data(), event.get().timestamp());
        let by = signer_of(event.get())
            .map(|key| format!("{} (signed)", key.label()))
            .or(data.get_str("by").map(Into::into));
        let by = by.map_or(String::new(), |by| format!(" by {}", clip(&by, 120)));
        let reason = match event
            .get()
            .content_named("reason")
            .map(|item| self.content.read(&item))
            .transpose()?
        {
            Some(Stored::Present(bytes)) => {
                format!(": {}", clip(&String::from_utf8_lossy(&bytes), 200))
            }
            _ => String::new(),
        };
        let verdict = clip(&data.get_str("verdict").unwrap_or_default(), 20);
        Ok(format!("judged {verdict}{by} on {} (verdict {}){reason}", time.date(), self.short(seq)))
    }
}
