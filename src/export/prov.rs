//! W3C PROV-JSON. Every event is an activity, and what it read and wrote are entities.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::exporter::{ExportWriter, Exporter};
use super::reader::for_each_record;
use super::record::{Artifact, EventRecord, derived_id};
use super::source::ExportSource;
use super::spool::Spool;
use crate::error::Result;
use crate::event::{Kind, Policy};

/// The `prov` format.
pub(super) struct ProvJson;

impl Exporter for ProvJson {
    fn name(&self) -> &'static str {
        "prov"
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let history = source.history();
        let mut document = Document::new()?;
        let log = json!({
            "prov:type": own_type("log"),
            "prov:label": history.session(),
            "agentlog:events": history.len(),
        });
        document.add_entity(&format!("log:{}", history.head()), &log)?;
        for_each_record(source, |record| document.add_record(&record))?;
        document.write(out)
    }
}

/// A document that is being built. PROV-JSON groups its statements by type, a section for each.
struct Document {
    activities: Section,
    entities: Section,
    agents: Section,
    usages: Section,
    generations: Section,
    invalidations: Section,
    communications: Section,
    associations: Section,
    delegations: Section,
    /// The ids of the entities and agents so far, each of which is stated only once.
    declared: HashSet<String>,
}

/// The statements of one type.
struct Section {
    /// Its key in the document.
    name: &'static str,
    statements: Spool,
}

impl Document {
    fn new() -> Result<Self> {
        Ok(Self {
            activities: Section::new("activity")?,
            entities: Section::new("entity")?,
            agents: Section::new("agent")?,
            usages: Section::new("used")?,
            generations: Section::new("wasGeneratedBy")?,
            invalidations: Section::new("wasInvalidatedBy")?,
            communications: Section::new("wasInformedBy")?,
            associations: Section::new("wasAssociatedWith")?,
            delegations: Section::new("actedOnBehalfOf")?,
            declared: HashSet::default(),
        })
    }

    fn write(self, out: &mut ExportWriter<'_>) -> Result<()> {
        let prefixes = json!({
            "event": "urn:agentlog:event:",
            "artifact": "urn:agentlog:artifact:",
            "agent": "urn:agentlog:agent:",
            "log": "urn:agentlog:log:",
            "agentlog": "urn:agentlog:term:",
        });
        write!(out, "{{\"prefix\":{prefixes}")?;
        let sections = [
            self.activities,
            self.entities,
            self.agents,
            self.usages,
            self.generations,
            self.invalidations,
            self.communications,
            self.associations,
            self.delegations,
        ];
        for section in sections.into_iter().filter(|section| section.statements.count() > 0) {
            write!(out, ",\n\"{}\":{{", section.name)?;
            section.statements.finish()?.for_each_block(&mut |block| out.write_all(block))?;
            write!(out, "}}")?;
        }
        writeln!(out, "}}")
    }

    fn add_record(&mut self, record: &EventRecord) -> Result<()> {
        let activity = format!("event:{}", record.hash);
        let kind =
            if record.kind.is_step() { "step" } else { record.kind.name().unwrap_or("note") };
        let mut body = json!({
            "prov:type": own_type(kind),
            "prov:label": record.name,
            "prov:startTime": record.timestamp,
            "prov:endTime": record.end(),
        });
        for (name, value) in record.flat_fields() {
            body[format!("agentlog:{name}")] = value;
        }
        self.activities.add(&activity, &body)?;
        for link in &record.links {
            self.communications.add_relation(&json!({
                "prov:informed": activity,
                "prov:informant": format!("event:{}", link.hash),
                "prov:type": own_type(link.relation.name()),
            }))?;
        }
        for artifact in &record.artifacts {
            self.add_artifact(&activity, artifact)?;
        }
        self.add_responsibility(&activity, record)
    }

    fn add_artifact(&mut self, activity: &str, artifact: &Artifact) -> Result<()> {
        let entity = format!("artifact:{}", artifact.id);
        let mut body =
            json!({ "prov:type": own_type(artifact.kind.name()), "prov:label": artifact.name });
        if let Value::Object(content) = json!(artifact.content) {
            for (field, value) in content {
                match field.as_str() {
                    "text" => body["prov:value"] = value,
                    _ => body[format!("agentlog:content_{field}")] = value,
                }
            }
        }
        self.add_entity(&entity, &body)?;
        let section = match (artifact.removed, artifact.is_output) {
            (true, _) => &mut self.invalidations,
            (_, true) => &mut self.generations,
            _ => &mut self.usages,
        };
        section.add_relation(&json!({ "prov:activity": activity, "prov:entity": entity }))
    }

    fn add_entity(&mut self, id: &str, body: &Value) -> Result<()> {
        if self.declared.insert(id.to_owned()) { self.entities.add(id, body) } else { Ok(()) }
    }

    /// States whose activity it is and, for a spawn, on whose behalf the new agent acts.
    fn add_responsibility(&mut self, activity: &str, record: &EventRecord) -> Result<()> {
        let Some(name) = &record.agent else { return Ok(()) };
        let agent = self.add_agent(name, record.signer.as_deref())?;
        self.associations
            .add_relation(&json!({ "prov:activity": activity, "prov:agent": agent }))?;
        let parent_name = record.text("parent_agent").unwrap_or(Policy::LEAD);
        if record.kind == Kind::AgentSpawned && parent_name != name {
            let parent = self.add_agent(parent_name, None)?;
            self.delegations.add_relation(&json!({
                "prov:delegate": agent,
                "prov:responsible": parent,
                "prov:activity": activity,
            }))?;
        }
        Ok(())
    }

    /// States an agent unless it is known, and returns its id.
    ///
    /// The id is derived from the signer's key if there is one, and otherwise from the name, which
    /// may hold characters that an id cannot.
    fn add_agent(&mut self, name: &str, signer: Option<&str>) -> Result<String> {
        let is_signer = [u8::from(signer.is_some())];
        let id = format!("agent:{}", derived_id(&[signer.unwrap_or(name).as_bytes(), &is_signer]));
        if self.declared.insert(id.clone()) {
            let mut body = json!({ "prov:label": name });
            if let Some(key) = signer {
                body["agentlog:key"] = key.into();
            }
            self.agents.add(&id, &body)?;
        }
        Ok(id)
    }
}

impl Section {
    fn new(name: &'static str) -> Result<Self> {
        Ok(Self { name, statements: Spool::new()? })
    }

    fn add(&mut self, id: &str, body: &Value) -> Result<()> {
        self.statements.push(format_args!("\"{id}\":{body}"))
    }

    /// Adds a statement that nothing refers to, under a blank id.
    fn add_relation(&mut self, body: &Value) -> Result<()> {
        self.add(&format!("_:{}{}", self.name, self.statements.count()), body)
    }
}

/// A term of agentlog's own, as a value for `prov:type`.
fn own_type(name: &str) -> Value {
    json!({ "$": format!("agentlog:{name}"), "type": "xsd:QName" })
}
