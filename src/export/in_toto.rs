//! An in-toto Statement v1 in a DSSE envelope. Its subjects are the log, and files that were written.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::write::EncoderWriter;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::exporter::{ExportWriter, Exporter};
use super::reader::for_each_record;
use super::record::{Artifact, ArtifactContent, ArtifactKind, EventRecord};
use super::source::ExportSource;
use super::spool::{self, FinishedSpool, Spool};
use crate::error::{Error, Result};
use crate::event::{ContentRef, PrivateKey};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// The `in-toto` format.
pub(super) struct InToto;

impl Exporter for InToto {
    fn name(&self) -> &'static str {
        "in-toto"
    }

    fn is_signed(&self) -> bool {
        true
    }

    fn write(&self, source: &ExportSource, out: &mut ExportWriter<'_>) -> Result<()> {
        let Some(key) = &source.signing_key else {
            return Err(Error::refused("an in-toto statement has to be signed"));
        };
        let statement = Statement::of(source)?;
        let signature = BASE64_STANDARD.encode(statement.sign(key)?);
        write!(out, r#"{{"payloadType":"{PAYLOAD_TYPE}","payload":""#)?;
        statement.write_base64(out)?;
        let signatures = json!([{ "keyid": key.public.label(), "sig": signature }]);
        writeln!(out, r#"","signatures":{signatures}}}"#)
    }
}

/// The JSON text of a statement, which may be too large to hold in memory.
struct Statement {
    /// All that comes before the first record.
    opening: String,
    records: FinishedSpool,
}

impl Statement {
    /// All that comes after the last record.
    const CLOSING: &str = "]}}";

    fn of(source: &ExportSource) -> Result<Self> {
        let mut records = Spool::new()?;
        let mut subject_files = BTreeMap::new();
        for_each_record(source, |record| {
            for file in record.writes().filter(|file| is_subject(source, &record, file)) {
                let item = file.content.as_ref().map(ArtifactContent::reference);
                subject_files.insert(file.name.clone(), item);
            }
            records.push(json!(record))
        })?;
        let history = source.history();
        let opening = format!(
            r#"{{"_type":"https://in-toto.io/Statement/v1","subject":{},"predicateType":"urn:agentlog:provenance:1","predicate":{{"session_id":{},"head":{},"events":{},"lineage_of":{},"records":["#,
            subjects(source, &subject_files)?,
            json!(history.session()),
            json!(history.head()),
            history.len(),
            json!(source.lineage_of()),
        );
        Ok(Self { opening, records: records.finish()? })
    }

    /// Gives `take` the whole text, a block at a time.
    fn for_each_block(&self, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        take(self.opening.as_bytes())?;
        self.records.for_each_block(take)?;
        take(Self::CLOSING.as_bytes())
    }

    /// Signs DSSE's pre-authentication encoding, `DSSEv1 LEN(type) type LEN(text) text`.
    fn sign(&self, key: &PrivateKey) -> Result<[u8; 64]> {
        let size = (self.opening.len() + Self::CLOSING.len()) as u64 + self.records.size()?;
        let prefix = format!("DSSEv1 {} {PAYLOAD_TYPE} {size} ", PAYLOAD_TYPE.len());
        let read_error = Cell::new(None);
        let signature = key.sign_stream(|feed| {
            feed(prefix.as_bytes());
            let mut bytes_fed = 0;
            let outcome = self.for_each_block(&mut |block| {
                feed(block);
                bytes_fed += block.len() as u64;
                Ok(())
            });
            if let Err(error) = outcome {
                read_error.set(Some(error));
                return false;
            }
            bytes_fed == size
        });
        let changed = || spool::cannot_read(io::Error::other("it changed while it was being read"));
        signature.ok_or_else(|| read_error.take().unwrap_or_else(changed))
    }

    fn write_base64(&self, out: &mut ExportWriter<'_>) -> Result<()> {
        let mut encoder = EncoderWriter::new(out.stream(), &BASE64_STANDARD);
        self.for_each_block(&mut |block| encoder.write_all(block).map_err(Error::output))?;
        encoder.finish().map(drop).map_err(Error::output)
    }
}

/// Whether the statement gives the digest of `artifact`, which the step in `record` wrote.
///
/// A plain digest lets a guess at a file be tested. So it goes out only along with the content, or
/// for the one file whose lineage was asked for.
fn is_subject(source: &ExportSource, record: &EventRecord, artifact: &Artifact) -> bool {
    let own_lineage = source.lineage.as_ref().filter(|lineage| lineage.step == record.seq);
    let is_wanted = match own_lineage {
        Some(lineage) => source.with_content || lineage.file.as_ref() == Some(&artifact.name),
        None => source.with_content && record.is_live_step(),
    };
    is_wanted && artifact.kind == ArtifactKind::File
}

/// The SHA-256 of the log's lines, and then of each of `files` whose exact bytes the store has.
fn subjects(source: &ExportSource, files: &BTreeMap<String, Option<ContentRef>>) -> Result<Value> {
    let subject = |name: &str, sha256: &[u8]| json!({ "name": name, "digest": { "sha256": const_hex::encode(sha256) } });
    let mut log = Sha256::new();
    source.history().scan(|event| {
        log.update(event.line());
        log.update("\n");
        Ok(())
    })?;
    let log_name = format!("{}.jsonl", source.history().session());
    let mut subjects = vec![subject(&log_name, &log.finalize())];
    let mut content = source.store.content();
    for (name, item) in files {
        if let Some(item) = item
            && let Ok(bytes) = content.exact(item)?
        {
            subjects.push(subject(name, &Sha256::digest(bytes)));
        }
    }
    Ok(subjects.into())
}
