//! The command line, HTTP, MCP, the library and the exports all give the same answers.

use std::collections::BTreeMap;
use std::fs;

use agentlog::{
    DiscountReason, Event, ExportFormat, ExportOptions, Judgement, Log, Session, Verdict,
};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::servers::{Http, Mcp};

const STEPS: [&str; 3] = ["load", "clean", "total"];
const ONLY_THE_AUDITOR: &str = "[policy]\njudges = ['auditor']";

/// Every front end, on one store. Its session `job` has the three steps, each using the one before.
struct FrontEnds {
    cli: Sandbox,
    http: Http,
    mcp: Mcp,
    log: Log,
}

/// Each step's state, by its name.
type States = BTreeMap<String, String>;

fn states_in<'a>(steps: impl IntoIterator<Item = &'a Value>, name: &str, state: &str) -> States {
    let text = |step: &Value, key: &str| step.pointer(key)?.as_str().map(str::to_owned);
    let named = steps.into_iter().filter_map(|step| text(step, name).zip(text(step, state)));
    named.filter(|(name, _)| STEPS.contains(&name.as_str())).collect()
}

fn listed(steps: &Value) -> States {
    states_in(steps.as_array().unwrap(), "/name", "/state")
}

fn without(mut answer: Value, fields: &[&str]) -> Value {
    answer.as_object_mut().unwrap().retain(|key, _| !fields.contains(&key.as_str()));
    answer
}

impl FrontEnds {
    fn new() -> Self {
        let cli = Sandbox::new();
        let log = Log::open(cli.path(".agentlog")).unwrap();
        for name in STEPS {
            log.session("job")
                .unwrap()
                .append(&Event::new("step_captured").data("name", name))
                .unwrap();
        }
        Self { http: Http::start(&cli), mcp: Mcp::start(&cli, "intern"), cli, log }
    }

    /// With all of `job` trusted, and the fork `next` at its last step.
    fn with_fork() -> Self {
        let ends = Self::new();
        ends.cli.ok("judge total trusted --upstream --by intern");
        ends.cli.ok("fork total --name next");
        ends
    }

    fn session(&self, id: &str) -> Session {
        self.log.session(id).unwrap()
    }

    fn configure(&self, settings: &str) {
        fs::write(self.cli.path(".agentlog/config.toml"), settings).unwrap();
    }

    fn export(&self, id: &str, format: ExportFormat, name: &str) -> String {
        let mut bytes = Vec::new();
        self.session(id).export(&mut bytes, &ExportOptions::new(format)).unwrap();
        let text = String::from_utf8(bytes).unwrap();
        assert_eq!(text, self.cli.ok(&format!("export {name} -s {id}")));
        text
    }

    /// The states that each way of asking gives.
    fn states(&mut self, id: &str) -> Vec<(&'static str, States)> {
        let (cli, session) = (&self.cli, self.session(id));
        let each_step = |state: &mut dyn FnMut(&str) -> Value| -> States {
            STEPS.map(|name| (name.to_owned(), state(name).as_str().unwrap().to_owned())).into()
        };
        let why = |name: &str| session.why(session.find(name).unwrap()).unwrap().step.state;
        let by_library = session.status().unwrap().steps.into_iter();
        let mut all = vec![
            ("status", listed(&cli.json(&format!("status --steps -s {id}"))["steps"])),
            ("graph", listed(&cli.json(&format!("graph -s {id}"))["nodes"])),
            (
                "why",
                each_step(&mut |name| cli.json(&format!("why {name} -s {id}"))["state"].take()),
            ),
            (
                "show",
                each_step(&mut |name| cli.json(&format!("show {name} -s {id}"))["state"].take()),
            ),
            (
                "HTTP status",
                listed(&self.http.get(&format!("/v1/sessions/{id}/status?steps=true"))["steps"]),
            ),
            (
                "HTTP event",
                each_step(&mut |name| {
                    self.http.get(&format!("/v1/sessions/{id}/events/{name}"))["state"].take()
                }),
            ),
            (
                "MCP status",
                listed(
                    &self.mcp.call("status", &json!({ "session": id, "start": 0 })).unwrap()["steps"],
                ),
            ),
            (
                "MCP expand",
                listed(&self.mcp.call("expand", &json!({ "session": id })).unwrap()["steps"]),
            ),
            (
                "library status",
                by_library.map(|step| (step.name, step.state.to_string())).collect(),
            ),
            ("library why", each_step(&mut |name| why(name).to_string().into())),
        ];
        let timeline = cli.ok(&format!("replay -s {id} --type step_captured"));
        let word_before = |name: &str| {
            let line =
                timeline.lines().find(|line| line.split_whitespace().nth(3) == Some(name)).unwrap();
            line.split_whitespace().nth(2).into()
        };
        all.push(("replay", each_step(&mut |name| word_before(name))));
        all.extend([("viewer", self.states_in_viewer(id)), ("CSV", self.states_in_csv(id))]);
        let prov: Value =
            serde_json::from_str(&self.export(id, ExportFormat::Prov, "prov")).unwrap();
        let activities = prov["activity"].as_object().unwrap().values();
        all.push(("PROV", states_in(activities, "/prov:label", "/agentlog:state")));
        all
    }

    fn states_in_csv(&self, id: &str) -> States {
        let text = self.export(id, ExportFormat::Csv, "csv");
        let mut table = csv::Reader::from_reader(text.as_bytes());
        let rows = table.deserialize::<BTreeMap<String, String>>().map(|row| json!(row.unwrap()));
        states_in(&rows.collect::<Vec<_>>(), "/name", "/state")
    }

    /// The states at the last frame. The steps are the first three events.
    fn states_in_viewer(&self, id: &str) -> States {
        let (scene, mut states) = (self.http.get(&format!("/viewer/{id}/scene")), States::new());
        for frame in scene["frames"].as_array().unwrap() {
            let changes: Vec<[usize; 3]> =
                serde_json::from_value(frame["changes"].clone()).unwrap();
            for [first, count, state] in changes {
                for name in &STEPS[first..first + count] {
                    states.insert((*name).into(), scene["states"][state].as_str().unwrap().into());
                }
            }
        }
        states
    }

    /// Asks every front end, which must all give `expected`, and must write nothing.
    #[track_caller]
    fn assert_states(&mut self, id: &str, expected: [&str; 3]) {
        let before = fs::read(self.cli.log(id)).unwrap();
        let expected: States =
            STEPS.map(String::from).into_iter().zip(expected.map(String::from)).collect();
        for (asked, states) in self.states(id) {
            assert_eq!(states, expected, "by {asked}");
        }
        self.assert_same_json(id);
        let gate = self.cli.call(&format!("status --require-trusted total -s {id}"), b"");
        assert_eq!(gate.status.success(), expected["total"] == "trusted");
        assert_eq!(fs::read(self.cli.log(id)).unwrap(), before, "reading wrote to the log");
    }

    /// A server's answer is the command's, with warnings and with what an agent needs besides.
    fn assert_same_json(&mut self, id: &str) {
        let command = |line: &str| self.cli.json(&format!("{line} -s {id}"));
        let route = |path: &str| {
            without(self.http.get(&format!("/v1/sessions/{id}/{path}")), &["warnings"])
        };
        assert_eq!(route("status"), command("status"));
        assert_eq!(route("events/clean"), command("show clean"));
        assert_eq!(route("metrics"), command("metrics"));
        assert_eq!(route("verification"), without(command("verify"), &["warnings"]));
        let mut tool = |name: &str, mut arguments: Value| {
            arguments["session"] = id.into();
            let extra = ["warnings", "names", "used", "used_by", "parts"];
            without(self.mcp.call(name, &arguments).unwrap(), &extra)
        };
        assert_eq!(tool("status", json!({})), command("status"));
        assert_eq!(tool("lineage", json!({ "subject": "total" })), command("why total"));
        assert_eq!(tool("context", json!({})), command("context"));
        let warnings = &self.http.get(&format!("/v1/sessions/{id}/status"))["warnings"];
        assert_eq!(*warnings, json!(self.session(id).status().unwrap().warnings));
    }
}

#[test]
fn on_a_plain_session() {
    let mut ends = FrontEnds::with_fork();
    ends.assert_states("next", ["trusted"; 3]);
    ends.cli.ok("judge clean suspect -s next");
    ends.assert_states("next", ["trusted", "suspect", "tainted"]);
}

#[test]
fn on_a_fork_whose_ancestor_withdrew_trust() {
    let mut ends = FrontEnds::with_fork();
    ends.cli.ok("judge clean failed --by auditor --reason 'it drops the refunds' -s job");
    ends.assert_states("next", ["trusted", "failed", "tainted"]);

    let next = ends.session("next");
    let verdict = next.why(next.find("clean").unwrap()).unwrap().verdict.unwrap();
    assert_eq!((&*verdict.session_id, verdict.by.unwrap()), ("job", "auditor".into()));
    assert_eq!(verdict.reason.unwrap(), "it drops the refunds");
    assert!(ends.cli.json("context -s next")["open_problems"][0].to_string().contains("clean"));

    ends.cli.ok("judge --from-ancestors -s next");
    ends.assert_states("next", ["trusted", "failed", "tainted"]);
}

#[test]
fn on_a_fork_whose_ancestor_gave_a_step_a_new_outcome() {
    let mut ends = FrontEnds::with_fork();
    let job = ends.session("job");
    let clean = job.find("clean").unwrap();
    job.append(
        &Event::new("step_amended").data("subject", clean.to_string()).data("success", false),
    )
    .unwrap();
    ends.assert_states("next", ["trusted", "unreviewed", "provisional"]);
    let discounted = ends.session("next").why(clean).unwrap().discounted.unwrap();
    assert_eq!(discounted.reason, DiscountReason::NewOutcome);
}

#[test]
fn under_a_policy_that_is_not_in_the_log_yet() {
    let mut ends = FrontEnds::with_fork();
    ends.configure(ONLY_THE_AUDITOR);
    ends.assert_states("next", ["unreviewed"; 3]);
    for step in ["total", "load"] {
        let said = ends.cli.ok(&format!("why {step} -s next"));
        assert!(
            said.contains("by intern") && said.contains("the policy does not admit that judge"),
            "{said}"
        );
        assert!(!said.contains("outcome"), "{said}");
    }
    ends.cli.ok("judge load trusted --by auditor -s next");
    ends.assert_states("next", ["trusted", "unreviewed", "unreviewed"]);
}

#[test]
fn every_front_end_refuses_the_same_requests() {
    let mut ends = FrontEnds::new();
    ends.configure(ONLY_THE_AUDITOR);
    let job = ends.session("job");
    let load = job.find("load").unwrap();
    let stderr = |line: &str| String::from_utf8(ends.cli.call(line, b"").stderr).unwrap();

    let message = job
        .judge_with(load, &Judgement::new(Verdict::Trusted).by("intern"))
        .unwrap_err()
        .to_string();
    assert!(stderr("judge load trusted --by intern").contains(&message));
    let body = json!({ "subject": "load", "verdict": "trusted", "by": "intern" });
    assert_eq!(ends.http.post("/v1/sessions/job/verdicts", &body).unwrap_err(), message);
    let refusal = ends.mcp.call("judge", &json!({ "step": "load", "verdict": "trusted" }));
    assert!(refusal.unwrap_err().starts_with(&message));

    let message = job.fork(load).unwrap_err().to_string();
    assert!(stderr("fork load").contains(&message));
    let body = json!({ "boundary": "load" });
    assert_eq!(ends.http.post("/v1/sessions/job/forks", &body).unwrap_err(), message);
    assert!(ends.mcp.call("fork", &body).unwrap_err().starts_with(&message));
}

#[test]
fn every_way_of_recording_a_verdict_puts_the_policy_in_the_log() {
    type Record = fn(&mut FrontEnds, &Value);
    let ways: [Record; 7] = [
        |ends, _| drop(ends.cli.ok("judge load failed")),
        |ends, line| drop(ends.cli.ok_with("append", &line.to_string())),
        |ends, line| drop(ends.http.post("/v1/sessions/job/events", line).unwrap()),
        |ends, line| drop(ends.http.post("/v1/sessions/job/verdicts", &line["data"]).unwrap()),
        |ends, _| {
            drop(ends.mcp.call("judge", &json!({ "step": "load", "verdict": "failed" })).unwrap())
        },
        |ends, _| {
            let job = ends.session("job");
            job.judge(job.find("load").unwrap(), Verdict::Failed).unwrap();
        },
        |ends, line| {
            let verdict = Event::new("verdict_recorded").data("verdict", "failed");
            ends.session("job")
                .append(&verdict.data("subject", line["data"]["subject"].clone()))
                .unwrap();
        },
    ];
    for (way, record) in ways.into_iter().enumerate() {
        let mut ends = FrontEnds::new();
        ends.configure(ONLY_THE_AUDITOR);
        let load = ends.session("job").find("load").unwrap().to_string();
        record(
            &mut ends,
            &json!({ "event": "verdict_recorded", "data": { "subject": load, "verdict": "failed" } }),
        );
        let mut types: Vec<_> = ends
            .session("job")
            .events()
            .skip(3)
            .map(|event| event.unwrap().event_type().to_owned())
            .collect();
        types.sort();
        assert_eq!(types, ["agentlog.policy", "verdict_recorded"], "way {way}");
    }
}

#[test]
fn a_verdict_in_a_fork_comes_after_what_its_ancestor_withdrew() {
    let mut ends = FrontEnds::with_fork();
    ends.cli.ok("judge clean failed -s job");
    assert_eq!(ends.cli.json("judge clean trusted -s next")["state"], "trusted");
    ends.assert_states("next", ["trusted"; 3]);
}

#[test]
fn a_refused_fork_or_verdict_records_nothing_that_is_pending() {
    let ends = FrontEnds::with_fork();
    ends.cli.ok("judge load failed -s job");
    ends.configure(ONLY_THE_AUDITOR);
    let before = fs::read(ends.cli.log("next")).unwrap();
    for refused in
        ["fork clean", "fork clean --force --name job", "judge clean trusted --by intern"]
    {
        assert_eq!(
            ends.cli.call(&format!("{refused} -s next"), b"").status.code(),
            Some(1),
            "{refused}"
        );
        assert_eq!(fs::read(ends.cli.log("next")).unwrap(), before, "{refused}");
    }
}

#[test]
fn the_content_of_an_ancestors_later_amendment_is_no_part_of_a_fork() {
    let ends = FrontEnds::with_fork();
    let job = ends.session("job");
    let clean = job.find("clean").unwrap();
    let amendment = Event::new("step_amended").data("subject", clean.to_string());
    job.append(&amendment.data("success", false).content("output", "a later output")).unwrap();
    assert!(ends.session("next").content(clean, "output").is_err());
    assert_eq!(ends.cli.json("show clean -s next")["content"], json!({}));
    assert!(!ends.cli.ok("export prov --content -s next").contains("a later output"));
}

#[test]
fn settings_that_are_looser_than_the_logs_policy_are_warned_of_and_open_no_gate() {
    let ends = FrontEnds::new();
    ends.cli.ok("judge load trusted --by intern");
    ends.configure(ONLY_THE_AUDITOR);
    ends.cli.ok("archive");
    let polled = ends.http.get("/viewer/job/heads");
    ends.configure("[policy]");
    assert_ne!(ends.http.get("/viewer/job/heads"), polled);
    let said = ends.cli.transcript(&["status --require-trusted load"]);
    assert!(said.contains("that the policy in this log bars"), "{said}");
    assert!(said.contains("the policy in its log does not admit"), "{said}");
    assert!(said.ends_with("[exit status: 1]\n"), "{said}");
}
