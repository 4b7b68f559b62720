//! What the fake gateway does to the stores. Its deletes write no archive, and its turns ask no model.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde_json::{Value, json};
use sessionwarden::internals::base::Clock;
use sessionwarden::internals::config::StorePaths;
use sessionwarden::internals::policy::RuleSet;
use sessionwarden::internals::store::{EventHead, Stores, Writer, new_id};
use sessionwarden::model::{Entry, time};

use super::{ARCHIVE, Answer, DELETE, RESET, RESTORE, SENDERS_TURN};
use crate::sandbox::*;

pub struct Sessions {
    state: PathBuf,
    clock: PathBuf,
    stores: Stores,
    /// By run id. Each call holds this lock throughout, as the real gateway has one thread.
    runs: Mutex<HashMap<String, Run>>,
    pub model_is_down: AtomicBool,
    pub are_paused: AtomicBool,
}

struct Run {
    key: String,
    has_ended: bool,
    has_failed: bool,
}

fn text<'a>(params: &'a Value, field: &str) -> &'a str {
    params[field].as_str().unwrap_or_else(|| panic!("no {field} in {params}"))
}

fn invalid(message: &str, reason: Option<&str>) -> Answer {
    Err(json!({"code": "INVALID_REQUEST", "message": message, "details": {"reason": reason}}))
}

fn is_running(runs: &HashMap<String, Run>, key: &str) -> bool {
    runs.values().any(|run| run.key == key && !run.has_ended)
}

/// `Null` if there is none.
fn read(writer: &Writer, key: &str) -> Value {
    writer
        .entry(&SessionKey::new(key))
        .unwrap()
        .map(|entry| serde_json::from_str(&entry.to_json()).unwrap())
        .unwrap_or_default()
}

/// A null removes its field.
fn update(writer: &Writer, key: &str, changes: Value) {
    let entry = read(writer, key);
    let mut entry = with(if entry.is_null() { json!({"sessionId": new_id()}) } else { entry }, changes);
    entry.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    writer.put_entry(&SessionKey::new(key), &Entry::parse(&entry.to_string()).unwrap()).unwrap();
}

/// Events get the system's time, as the worker looks for its messages by that.
fn say(writer: &Writer, key: &str, role: &str, content: &str) {
    let (now, entry) = (Clock::System.now(), read(writer, key));
    let mut cursor = writer.open_transcript(&SessionId::new(text(&entry, "sessionId"))).unwrap();
    if cursor.next_seq == 0 {
        writer.append_header(&mut cursor, Path::new("/w"), now).unwrap();
    }
    let event = json!({
        "type": "message", "id": new_id(), "parentId": cursor.leaf, "timestamp": time::iso(now),
        "message": {"role": role, "content": content},
    })
    .to_string();
    writer.append(&mut cursor, &EventHead::parse(&event).unwrap(), &event, now).unwrap();
    writer.close_transcript(&cursor, now).unwrap();
}

impl Sessions {
    pub fn of(sandbox: &Sandbox) -> Self {
        let clock = sandbox.home.path().join("clock");
        Self {
            state: sandbox.state.clone(),
            clock,
            stores: Stores::default(),
            runs: Mutex::default(),
            model_is_down: AtomicBool::default(),
            are_paused: AtomicBool::default(),
        }
    }

    fn now(&self) -> i64 {
        std::fs::read_to_string(&self.clock).unwrap().parse().unwrap()
    }

    fn in_store<T>(&self, agent: &str, work: impl FnOnce(&Writer) -> T) -> T {
        let paths = StorePaths::standard(&self.state.join("agents").join(agent), &AgentId::new(agent));
        let store = self.stores.for_writing(&paths).unwrap();
        let store =
            store.unwrap_or_else(|| self.stores.create(&paths, RuleSet::V9, instant(self.now()), &|| Ok(())).unwrap());
        let writer = store.write().unwrap();
        let result = work(&writer);
        writer.commit().unwrap();
        result
    }

    pub fn answer(&self, method: &str, params: &Value) -> Answer {
        let runs = &mut *self.runs.lock();
        match method {
            "channels.status" => Ok(json!({"channelAccounts": {"slack": [{"accountId": "default"}]}})),
            "system-event" => Ok(json!({"ok": true})),
            "agent.wait" | "sessionwarden.waitForTurn" => {
                Ok(match runs.get(text(params, "runId")).filter(|run| run.has_ended) {
                    Some(run) if run.has_failed => {
                        json!({"status": "error", "error": "the model is down\n\nTry later."})
                    }
                    ended => {
                        json!({"runId": params["runId"], "status": if ended.is_some() { "ok" } else { "timeout" }})
                    }
                })
            }
            _ => self.in_store(text(params, "agentId"), |writer| match method {
                "agent" => self.start_turn(writer, runs, params),
                SENDERS_TURN => {
                    let names = json!({"sessionKey": params["key"], "idempotencyKey": params["runId"]});
                    self.start_turn(writer, runs, &with(params.clone(), names))
                }
                "sessionwarden.routeIfIdle" => {
                    update(writer, text(params, "key"), json!({"delivery": params["delivery"]}));
                    Ok(json!({"done": true, "hasTurns": false}))
                }
                "sessions.list" => Ok(list(writer, runs, text(params, "search"))),
                RESET | ARCHIVE => Ok(self.change_if_idle(writer, runs, method, params)),
                RESTORE => Ok(restore_if_idle(writer, runs, params)),
                "sessions.patch" => self.patch(writer, params),
                DELETE => delete(writer, params),
                _ => invalid("unknown method", None),
            }),
        }
    }

    pub fn end_turns(&self) {
        for run in self.runs.lock().values_mut().filter(|run| !run.has_ended) {
            let agent = run.key.split(':').nth(1).unwrap().to_owned();
            self.in_store(&agent, |writer| self.end_turn(writer, run));
        }
    }

    fn start_turn(&self, writer: &Writer, runs: &mut HashMap<String, Run>, params: &Value) -> Answer {
        let (id, key, now) = (text(params, "idempotencyKey"), text(params, "sessionKey"), self.now());
        if let Some(run) = runs.get(id) {
            return Ok(json!({"runId": id, "status": if run.has_ended { "ok" } else { "in_flight" }}));
        } else if !read(writer, key)["archivedAt"].is_null() {
            return invalid("the session is archived", None);
        } else if self.are_paused.load(Ordering::SeqCst) {
            // As with the real `agent` call, the run is a success and nothing is stored.
            let period = self.state.join("sessionwarden/refusals").join((now + HOUR).to_string());
            std::fs::create_dir_all(&period).unwrap();
            std::fs::write(period.join(id), "").unwrap();
            runs.insert(id.to_owned(), Run { key: key.to_owned(), has_ended: true, has_failed: false });
            return Ok(json!({"runId": id, "status": "accepted"}));
        }
        update(writer, key, json!({"updatedAt": now, "lastInteractionAt": now, "status": "running"}));
        say(writer, key, "user", text(params, "message"));
        let run = runs.entry(id.to_owned()).or_insert(Run { key: key.to_owned(), has_ended: false, has_failed: false });
        if !text(params, "message").contains("HOLD") {
            self.end_turn(writer, run);
        }
        Ok(json!({"runId": id, "status": "accepted"}))
    }

    fn end_turn(&self, writer: &Writer, run: &mut Run) {
        update(writer, &run.key, json!({"updatedAt": self.now(), "status": "done"}));
        run.has_failed = self.model_is_down.load(Ordering::SeqCst);
        if !run.has_failed {
            say(writer, &run.key, "assistant", "a reply");
        }
        run.has_ended = true;
    }

    fn change_if_idle(&self, writer: &Writer, runs: &HashMap<String, Run>, method: &str, params: &Value) -> Value {
        let (key, now) = (text(params, "key"), self.now());
        let entry = read(writer, key);
        let is_as_expected = params["expect"].as_object().unwrap().iter().all(|(field, value)| entry[field] == *value);
        let calls_off_deletion = params["archiveReason"] == "manual" && entry["archivedBy"]["id"] == Entry::TO_DELETE;
        if entry.is_null() {
            return json!({"done": false, "reason": "missing"});
        } else if is_running(runs, key) {
            return json!({"done": false, "reason": "busy"});
        } else if !(is_as_expected && (entry["archivedAt"].is_null() || calls_off_deletion)) {
            return json!({"done": false, "reason": "changed"});
        }
        let changes = if method == RESET {
            json!({"lifecycleRevision": new_id(), "updatedAt": now, "sessionStartedAt": now, "lastInteractionAt": null})
        } else if params["archiveReason"] == "before-delete" {
            json!({"archivedAt": now, "archiveReason": "manual", "archivedBy": {"type": "system", "id": Entry::TO_DELETE}})
        } else {
            json!({"archivedAt": now, "archiveReason": params["archiveReason"], "archivedBy": null})
        };
        update(writer, key, changes);
        json!({"done": true, "hasTurns": runs.values().any(|run| !run.has_ended)})
    }

    fn patch(&self, writer: &Writer, params: &Value) -> Answer {
        let key = text(params, "key");
        if breaks_guard(&read(writer, key), params) {
            return invalid("the session has changed", Some("session-changed"));
        }
        update(writer, key, json!({"updatedAt": self.now()}));
        if params["archived"] == false {
            update(writer, key, json!({"archivedAt": null, "archiveReason": null, "archivedBy": null}));
        }
        Ok(json!({"ok": true, "key": key}))
    }
}

fn restore_if_idle(writer: &Writer, runs: &HashMap<String, Run>, params: &Value) -> Value {
    let (key, entry) = (text(params, "key"), read(writer, text(params, "key")));
    let is_as_expected = match params["expect"].as_object() {
        Some(expect) => expect.iter().all(|(field, value)| entry[field] == *value),
        None => entry.is_null(),
    };
    if is_running(runs, key) || !is_as_expected {
        return json!({"done": false, "reason": if is_as_expected { "busy" } else { "changed" }});
    }
    writer.put_entry(&SessionKey::new(key), &Entry::parse(&params["entry"].to_string()).unwrap()).unwrap();
    json!({"done": true})
}

fn breaks_guard(entry: &Value, params: &Value) -> bool {
    let guards = [
        ("expectedSessionId", "sessionId"),
        ("expectedLifecycleRevision", "lifecycleRevision"),
        ("expectedSessionUpdatedAt", "updatedAt"),
    ];
    guards.iter().any(|(guard, field)| params.get(guard).is_some_and(|expected| *expected != entry[field]))
}

fn list(writer: &Writer, runs: &HashMap<String, Run>, session_id: &str) -> Value {
    let mut rows = Vec::new();
    for session in writer.sessions().unwrap().sessions {
        if session.facts.session_id == session_id && !session.facts.is_archived() {
            let is_running = is_running(runs, &session.key);
            rows.push(json!({"key": session.key, "updatedAt": session.facts.updated_at, "hasActiveRun": is_running}));
        }
    }
    json!({"sessions": rows})
}

fn delete(writer: &Writer, params: &Value) -> Answer {
    let key = text(params, "key");
    let entry = read(writer, key);
    if breaks_guard(&entry, params) {
        return invalid("the session has changed", Some("session-changed"));
    } else if params["archivedOnly"] == true && entry["archivedAt"].is_null() {
        return invalid("the session is not archived", None);
    }
    if params["deleteTranscript"] == false {
        writer.vacate_node(&SessionKey::new(key)).unwrap();
    } else {
        writer.remove_node(&SessionKey::new(key)).unwrap();
    }
    Ok(json!({"ok": true, "key": key, "deleted": !entry.is_null(), "archived": []}))
}
