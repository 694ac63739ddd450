//! Clients for `agentlog serve` and `agentlog mcp`, each on a process of its own.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout};

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// A running command, which is ended when this is dropped.
struct Server {
    process: Child,
    output: BufReader<ChildStdout>,
}

impl Server {
    fn start(sandbox: &Sandbox, line: &str) -> Self {
        let mut process = sandbox.command(line).spawn().unwrap();
        Self { output: BufReader::new(process.stdout.take().unwrap()), process }
    }

    fn read_json(&mut self) -> Value {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub struct Http {
    _server: Server,
    client: reqwest::blocking::Client,
    url: String,
    token: String,
}

impl Http {
    pub fn start(sandbox: &Sandbox) -> Self {
        Self::start_with(sandbox, "")
    }

    pub fn start_with(sandbox: &Sandbox, flags: &str) -> Self {
        let mut server = Server::start(sandbox, &format!("serve --listen 0 --json {flags}"));
        let started = server.read_json();
        let [url, token] = ["url", "token"].map(|key| started[key].as_str().unwrap().to_owned());
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        Self { _server: server, client, url, token }
    }

    pub fn get(&self, path: &str) -> Value {
        self.try_get(path).unwrap()
    }

    /// The answer, or the message of a refusal.
    pub fn try_get(&self, path: &str) -> Result<Value, String> {
        self.send(self.client.get(format!("{}{path}", self.url)))
    }

    /// An answer that is no JSON.
    pub fn text(&self, path: &str) -> String {
        let request = self.client.get(format!("{}{path}", self.url)).bearer_auth(&self.token);
        request.send().unwrap().error_for_status().unwrap().text().unwrap()
    }

    /// The answer, or the message of a refusal.
    pub fn post(&self, path: &str, body: &Value) -> Result<Value, String> {
        self.send(self.client.post(format!("{}{path}", self.url)).body(body.to_string()))
    }

    fn send(&self, request: reqwest::blocking::RequestBuilder) -> Result<Value, String> {
        let response = request.bearer_auth(&self.token).send().unwrap();
        let is_success = response.status().is_success();
        let body: Value = serde_json::from_slice(&response.bytes().unwrap()).unwrap();
        if is_success { Ok(body) } else { Err(body["error"]["message"].as_str().unwrap().into()) }
    }
}

pub struct Mcp(Server);

impl Mcp {
    /// `agent` is whose verdicts it records.
    pub fn start(sandbox: &Sandbox, agent: &str) -> Self {
        let mut mcp = Self(Server::start(sandbox, &format!("mcp --agent {agent}")));
        let client = json!({ "name": "test", "version": "1" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        mcp.send(json!({ "id": 0, "method": "initialize", "params": hello }));
        mcp.0.read_json();
        mcp.send(json!({ "method": "notifications/initialized" }));
        mcp
    }

    /// The answer, or the text of a refusal.
    pub fn call(&mut self, tool: &str, arguments: &Value) -> Result<Value, String> {
        let call = json!({ "name": tool, "arguments": arguments });
        self.send(json!({ "id": 1, "method": "tools/call", "params": call }));
        let result = self.0.read_json()["result"].take();
        match result["isError"] == true {
            true => Err(result["content"][0]["text"].as_str().unwrap().into()),
            false => Ok(result["structuredContent"].clone()),
        }
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.0.process.stdin.as_mut().unwrap(), "{message}").unwrap();
    }
}
