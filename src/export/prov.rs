//! W3C PROV-JSON. Every event is an activity, and what it read and wrote are entities.

use std::io::{self, Write};

use foldhash::HashSet;
use serde_json::{Map, Value, json};

use super::ExportSource;
use super::record::{Artifact, Record, short_id};
use super::spool::Spool;
use crate::error::{Error, Result};
use crate::event::{Kind, Policy};

const SECTIONS: [&str; 8] = [
    "activity",
    "entity",
    "agent",
    "used",
    "wasGeneratedBy",
    "wasInformedBy",
    "wasAssociatedWith",
    "actedOnBehalfOf",
];

struct Document {
    sections: Vec<Spool>,
    declared: HashSet<String>,
}

pub(super) fn write(export: &ExportSource, out: &mut dyn Write) -> Result<()> {
    let sections = SECTIONS.iter().map(|_| Spool::new()).collect::<Result<_>>()?;
    let mut document = Document { sections, declared: HashSet::default() };
    let history = &export.view.history;
    let log = json!({ "prov:type": qualified("agentlog:log"), "prov:label": history.session(), "agentlog:events": history.len() });
    document.declare("entity", &format!("log:{}", history.head()), log)?;
    export.each(|record| document.add(&record))?;
    let prefixes = ["event", "artifact", "agent", "log"]
        .map(|it| (it.to_owned(), json!(format!("urn:agentlog:{it}:"))));
    let prefixes: Map<_, _> = prefixes
        .into_iter()
        .chain([("agentlog".to_owned(), json!("urn:agentlog:term:"))])
        .collect();
    write!(out, "{{\"prefix\":{}", Value::from(prefixes)).map_err(Error::output)?;
    for (name, section) in SECTIONS.iter().zip(document.sections).filter(|(_, it)| it.count > 0) {
        write!(out, ",\n\"{name}\":{{").map_err(Error::output)?;
        io::copy(&mut section.into_file()?, out).map_err(Error::output)?;
        write!(out, "}}").map_err(Error::output)?;
    }
    writeln!(out, "}}").map_err(Error::output)
}

fn qualified(name: &str) -> Value {
    json!({ "$": name, "type": "xsd:QName" })
}

impl Document {
    fn put(&mut self, section: &str, id: Option<&str>, body: Value) -> Result<()> {
        let spool = &mut self.sections[SECTIONS.iter().position(|it| *it == section).unwrap_or(0)];
        let id = id.map_or_else(|| format!("_:{section}{}", spool.count), str::to_owned);
        spool.push(format_args!("\"{id}\":{body}"))
    }

    fn declare(&mut self, section: &str, id: &str, body: Value) -> Result<()> {
        if self.declared.insert(id.to_owned()) { self.put(section, Some(id), body) } else { Ok(()) }
    }

    /// A name may hold anything, so the id is made from its hash.
    fn agent(&mut self, name: &str, signer: Option<&str>) -> Result<String> {
        let id = format!(
            "agent:{}",
            short_id(&[signer.unwrap_or(name).as_bytes(), &[signer.is_some().into()]])
        );
        let mut body = json!({ "prov:label": name });
        signer.into_iter().for_each(|key| body["agentlog:key"] = key.into());
        self.declare("agent", &id, body).map(|()| id)
    }

    fn add(&mut self, record: &Record) -> Result<()> {
        let id = format!("event:{}", record.hash);
        let kind =
            if record.kind.is_step() { "step" } else { record.kind.name().unwrap_or("note") };
        let mut body = json!({
            "prov:type": qualified(&format!("agentlog:{kind}")),
            "prov:label": record.name,
            "prov:startTime": record.timestamp,
            "prov:endTime": record.end(),
        });
        record
            .facts()
            .into_iter()
            .for_each(|(name, value)| body[format!("agentlog:{name}")] = value);
        self.put("activity", Some(&id), body)?;
        for link in &record.links {
            let (informant, relation) =
                (format!("event:{}", link.hash), qualified(&format!("agentlog:{}", link.relation)));
            self.put(
                "wasInformedBy",
                None,
                json!({ "prov:informed": id, "prov:informant": informant, "prov:type": relation }),
            )?;
        }
        record.artifacts.iter().try_for_each(|artifact| self.add_artifact(&id, artifact))?;
        let Some(name) = &record.agent else { return Ok(()) };
        let agent = self.agent(name, record.signer.as_deref())?;
        self.put("wasAssociatedWith", None, json!({ "prov:activity": id, "prov:agent": agent }))?;
        let parent = record.text("parent_agent").unwrap_or(Policy::LEAD);
        if record.kind == Kind::AgentSpawned && parent != name {
            let parent = self.agent(parent, None)?;
            self.put(
                "actedOnBehalfOf",
                None,
                json!({ "prov:delegate": agent, "prov:responsible": parent, "prov:activity": id }),
            )?;
        }
        Ok(())
    }

    fn add_artifact(&mut self, activity: &str, artifact: &Artifact) -> Result<()> {
        let id = format!("artifact:{}", artifact.id);
        let mut body = json!({ "prov:type": qualified(&format!("agentlog:{}", artifact.kind)), "prov:label": artifact.name });
        for (name, value) in json!(artifact.content).as_object().into_iter().flatten() {
            body[if name == "text" {
                "prov:value".to_owned()
            } else {
                format!("agentlog:content_{name}")
            }] = value.clone();
        }
        self.declare("entity", &id, body)?;
        let section = if artifact.is_output { "wasGeneratedBy" } else { "used" };
        self.put(section, None, json!({ "prov:activity": activity, "prov:entity": id }))
    }
}
