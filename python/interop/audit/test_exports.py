"""Each export is read by its format's own library, which must also refuse a spoilt copy."""

import base64
import hashlib
import json
from collections import Counter

import attrs
import pytest
from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prov.model import PROV_ATTRIBUTE_QNAMES, ProvActivity, ProvDocument, ProvElement, ProvRelation
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey


@pytest.fixture
def exports(project, key):
    """For each scope: the export, and the hashes of the steps and verdicts that it must hold."""

    def each(form):
        for session, *scope in [
            ["market-fork-1"],
            ["revenue"],
            ["revenue", "--content"],
            ["revenue", "Edit"],
        ]:
            steps = project.json("status", "-s", session, "--steps", "--all")["steps"]
            lines = project.agentlog("replay", "-s", session, "--all", "--json").stdout.splitlines()
            told = ("verdict_recorded", "repair_applied", "session_forked", "content_erased")
            hashes = {it["hash"] for it in map(json.loads, lines) if it["event"] in told}
            hashes |= {it["hash"] for it in steps if scope != ["Edit"] or it["name"] == "Edit"}
            yield project.agentlog("export", form, "-s", session, *scope).stdout, hashes

    return each


def test_prov_has_no_dangling_reference(exports):
    for text, hashes in exports("prov"):
        document = ProvDocument.deserialize(content=text)
        assert hashes <= {it.identifier.localpart for it in document.get_records(ProvActivity)}
        declared = {it.identifier for it in document.get_records(ProvElement)}
        ends = [
            (name, end)
            for it in document.get_records(ProvRelation)
            for name, end in it.formal_attributes
        ]
        named = {end for name, end in ends if end and name in PROV_ATTRIBUTE_QNAMES}
        assert named and named <= declared
        assert (
            max(
                Counter(
                    it["prov:entity"] for it in json.loads(text)["wasGeneratedBy"].values()
                ).values()
            )
            == 1
        )
        with pytest.raises(Exception, match="wasUsedUp"):
            ProvDocument.deserialize(content=text.replace('"used":', '"wasUsedUp":'))


def run_event(line):
    event = json.loads(line)
    sets = {
        side: [kind(it["namespace"], it["name"]) for it in event.get(side, [])]
        for side, kind in [("inputs", InputDataset), ("outputs", OutputDataset)]
    }
    made = RunEvent(
        eventType=RunState(event["eventType"]),
        eventTime=event["eventTime"],
        run=Run(event["run"]["runId"]),
        job=Job(**event["job"]),
        producer=event["producer"],
        **sets,
    )
    assert made.schemaURL == event["schemaURL"] and set(event) <= set(attrs.asdict(made))
    return event


def test_openlineage_runs_each_start_once_and_end_once(exports):
    for text, hashes in exports("openlineage"):
        runs, events = {}, list(map(run_event, text.split("\n")[:-1]))
        for event in events:
            runs.setdefault(event["run"]["runId"], []).append(event["eventType"])
        assert all(it in (["START", "COMPLETE"], ["START", "FAIL"]) for it in runs.values())
        assert hashes <= {
            it["run"]["facets"].get("agentlog_event", {}).get("hash") for it in events
        }
        with pytest.raises(ValueError, match="UUID"):
            run_event(text.split("\n")[0].replace('"runId":"', '"runId":"x'))


def test_in_toto_is_signed_and_its_subjects_are_the_log_and_the_file(project, key, exports):
    name, id, encoded = key.split("+", 2)
    public = SSlibKey(
        f"{name}+{id}", "ed25519", "ed25519", {"public": base64.b64decode(encoded)[1:].hex()}
    )

    def opened(text):
        envelope = Envelope.from_dict(json.loads(text))
        envelope.verify([public], 1)
        Statement.copy_from_pb(
            json_format.Parse(envelope.payload, statement_pb2.Statement())
        ).validate()
        return json.loads(envelope.payload)

    for text, hashes in exports("in-toto"):
        statement = opened(text)
        assert hashes <= {it["hash"] for it in statement["predicate"]["records"]}
        log = project.agentlog(
            "replay", "--all", "--json", "-s", statement["predicate"]["session_id"]
        ).stdout
        assert statement["subject"][0]["digest"] == {
            "sha256": hashlib.sha256(log.encode()).hexdigest()
        }
        payload = base64.b64encode(
            json.dumps(statement).replace('"failed"', '"trusted"').encode()
        ).decode()
        with pytest.raises(VerificationError):
            opened(json.dumps(json.loads(text) | {"payload": payload}))
    [brief] = project.folder.glob("demo/**/out/brief-mid.md")
    _, subject = opened(
        project.agentlog("export", "in-toto", "out/brief-mid.md", "-s", "market-fork-1").stdout
    )["subject"]
    assert subject["digest"] == {"sha256": hashlib.sha256(brief.read_bytes()).hexdigest()}


def request(text):
    """The generic parser wants ids in base64, where OTLP/JSON has hex."""

    def recoded(fields):
        ids = {
            name: base64.b64encode(bytes.fromhex(it)).decode()
            for name, it in fields.items()
            if name.endswith("Id")
        }
        return fields | ids

    return json_format.ParseDict(json.loads(text, object_hook=recoded), ExportTraceServiceRequest())


def test_otlp_is_one_whole_trace(exports):
    for text, hashes in exports("otlp"):
        spans = request(text).resource_spans[0].scope_spans[0].spans
        ids = {it.span_id for it in spans}
        assert len(ids) == len(spans) and {(len(it.trace_id), len(it.span_id)) for it in spans} == {
            (16, 8)
        }
        assert {it.parent_span_id for it in spans} | {
            link.span_id for it in spans for link in it.links
        } <= ids | {b""}
        assert hashes <= {
            it.value.string_value
            for span in spans
            for it in span.attributes
            if it.key == "agentlog.hash"
        }
        with pytest.raises(json_format.ParseError):
            request(text.replace("startTimeUnixNano", "startTime"))
