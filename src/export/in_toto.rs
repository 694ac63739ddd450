//! An in-toto Statement v1 in a DSSE envelope. Its subjects are the log, and files that were written.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use base64::write::EncoderWriter;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::ExportSource;
use super::spool::{Spool, failed};
use crate::error::{Error, Result};
use crate::event::PrivateKey;

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

pub(super) fn write(export: &ExportSource, key: &PrivateKey, out: &mut dyn Write) -> Result<()> {
    let history = &export.view.history;
    let (mut records, mut files) = (Spool::new()?, BTreeMap::new());
    export.each(|record| {
        records.push(json!(record))?;
        let is_target = export.lineage_of() == Some(record.hash) && export.file.is_some();
        let written = record.artifacts.into_iter().filter(|it| it.kind == "file" && it.is_output);
        // A plain digest lets a guess be tested, so it goes out only as content does, or if named.
        let wanted = written.filter(|it| {
            export.with_content || (is_target && export.file.as_ref() == Some(&it.name))
        });
        files.extend(
            wanted
                .filter(|_| record.live == Some(true) || is_target)
                .map(|it| (it.name, it.content)),
        );
        Ok(())
    })?;
    let mut log = Sha256::new();
    history.scan(|event| {
        [event.line(), "\n"].iter().for_each(|part| log.update(part));
        Ok(())
    })?;
    let subject = |name: &str, digest: &[u8]| json!({ "name": name, "digest": { "sha256": const_hex::encode(digest) } });
    let mut subjects = vec![subject(&format!("{}.jsonl", history.session()), &log.finalize())];
    for (name, item) in &files {
        let bytes = item.as_ref().map(|item| export.exact_bytes(item)).transpose()?.flatten();
        subjects.extend(bytes.map(|bytes| subject(name, &Sha256::digest(bytes))));
    }
    let opening = format!(
        r#"{{"_type":"https://in-toto.io/Statement/v1","subject":{},"predicateType":"urn:agentlog:provenance:1","predicate":{{"session_id":{},"head":{},"events":{},"lineage_of":{},"records":["#,
        json!(subjects),
        json!(history.session()),
        json!(history.head()),
        history.len(),
        json!(export.lineage_of()),
    );
    let (records, closing) = (records.into_file()?, "]}}");
    let payload = || {
        (&records).rewind().map(|()| opening.as_bytes().chain(&records).chain(closing.as_bytes()))
    };
    let size = (opening.len() + closing.len()) as u64 + records.metadata().map_err(failed)?.len();
    let signature = key.sign_stream(|take| {
        take(format!("DSSEv1 {} {PAYLOAD_TYPE} {size} ", PAYLOAD_TYPE.len()).as_bytes());
        payload()
            .and_then(|mut payload| io::copy(&mut payload, &mut Feed(take)))
            .is_ok_and(|it| it == size)
    });
    let signature =
        signature.ok_or_else(|| failed(io::Error::other("a temporary file changed")))?;
    write!(out, r#"{{"payloadType":"{PAYLOAD_TYPE}","payload":""#).map_err(Error::output)?;
    let mut encoder = EncoderWriter::new(&mut *out, &BASE64_STANDARD);
    io::copy(&mut payload().map_err(failed)?, &mut encoder).map_err(Error::output)?;
    let signatures =
        json!([{ "keyid": key.public.label(), "sig": BASE64_STANDARD.encode(signature) }]);
    writeln!(encoder.finish().map_err(Error::output)?, r#"","signatures":{signatures}}}"#)
        .map_err(Error::output)
}

struct Feed<'a>(&'a mut dyn FnMut(&[u8]));

impl Write for Feed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
