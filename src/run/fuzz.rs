//! The fuzz targets for what a run hears: the proxy's requests and streams, the scanner and the tracer.

use serde_json::{Value, json};

use super::message::ScannerMessage;
use super::models::tests::samples;
use super::models::{
    EventReader, Reply, Request, RequestDigests, RequestReader, api_at, calls_announced_by,
    reply_body,
};
pub(crate) use super::trace::fuzz::process_traces;
use crate::testing::fuzz::{SEPARATOR, Target};

/// A reply, read in every vendor's format. Where a stream is cut must not change its events.
pub(crate) fn model_replies() -> Target {
    let apis = samples().map(|(url, _)| api_at(url).unwrap().0);
    let bodies = apis.iter().zip(samples()).flat_map(|(api, (_, reply))| {
        [false, true].map(|is_stream| reply_body(*api, &reply, is_stream).0.into_bytes())
    });
    let frame = br#"{"bytes":"eyJ0eXBlIjoibWVzc2FnZV9zdG9wIn0="}"#;
    let frame = [&[0, 0, 0, frame.len() as u8 + 16][..], &[0; 8], frame, &[0; 4]].concat();
    Target::new(bodies.chain([frame]).collect::<Vec<_>>(), 1, move |body| {
        let (events, mut reader) = (EventReader::default().read(body), EventReader::default());
        let ends = (0..body.len()).step_by(37).chain([body.len()]);
        assert_eq!(ends.flat_map(|end| reader.read(&body[..end])).collect::<Vec<_>>(), events);
        for api in apis {
            events.iter().for_each(|event| drop(calls_announced_by(api, event)));
            let mut reply = Reply::read(api, body);
            for call in &reply.calls {
                api.result(call, "done");
            }
            let mut is_kept = true;
            api.retain_calls(&mut reply.whole, &mut || {
                is_kept = !is_kept;
                is_kept
            });
            reply_body(api, &reply.whole, true);
        }
    })
}

/// Requests, one after another. One that is read after others must read as it does alone.
pub(crate) fn model_requests() -> Target {
    let seeds = samples().map(|(url, reply)| {
        let api = api_at(url).unwrap().0;
        let calls = Reply::read(api, reply.to_string().as_bytes()).calls;
        let results = calls.iter().map(|call| api.result(call, "done"));
        let prompt = json!({ "role": "user", "content": "Go", "parts": [{ "text": "Go" }] });
        let mut turns = [vec![prompt], api.turns_of(&reply)].concat();
        let body =
            |turns: &[Value]| json!({ "model": "m", "stream": true, api.turns_member(): turns });
        let first = body(&turns);
        match api.results_member() {
            Some(member) => turns.push(json!({ "role": "user", member: Vec::from_iter(results) })),
            None => turns.extend(results),
        }
        format!("{first}{SEPARATOR}{}", body(&turns))
    });
    let urls = samples().map(|(url, _)| url);
    Target::of_text(seeds, 2, move |bodies| {
        for url in urls {
            let mut reader = RequestReader::default();
            for body in bodies.split(SEPARATOR) {
                let request = reader.read(url, body.as_bytes());
                let alone = Request::read(url, body.as_bytes());
                let turns = |it: &Request<'_>| (it.turn_texts.join("\n"), it.model.clone());
                assert_eq!(request.as_ref().map(turns), alone.as_ref().map(turns));
                let Some(request) = request else { continue };
                assert_eq!(request.pieces().concat(), body);
                let turns: Vec<_> = request.turn_texts.iter().map(|it| (*it).to_owned()).collect();
                request.with_turns(&turns);
                let _ = (RequestDigests::of(&request), request.openings());
                let reply = &request.turns[request.last_reply()];
                request
                    .results_of(&Vec::from_iter(reply.iter().flat_map(|it| it.calls()).cloned()));
            }
        }
    })
}

pub(crate) fn scanner_messages() -> Target {
    let seed = concat!(
        "{\"op\":\"ready\",\"python\":\"3.11.7\",\"watched\":true}\n",
        "{\"op\":\"source\",\"path\":\"a.py\",\"size\":4}\npass",
        "{\"op\":\"step\",\"id\":2,\"data\":{\"name\":\"f\"},\"deps\":[[1,\"name:x\"]],\"items\":[[\"result\",2]]}\n42",
    );
    Target::new([seed], 1, |mut stream| {
        while let Ok(Some(message)) = ScannerMessage::read(&mut stream) {
            message.memory_size();
        }
    })
}
