//! The Rust SDK's part in the conformance suite. `tests/conformance/README.md` says what it must do.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::{FutureExt, TryStreamExt, future::BoxFuture};
use reach_sdk::{
    Agent, Call, Config, Context, Error, Failure, Json, Reject, Skill, Streamed, ToolFormat,
    v1::{self, watch_call_response::Event},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> ExitCode {
    let path = PathBuf::from(std::env::args_os().nth(1).expect("the path of a reach.yaml"));
    let ending = serve(&path).await.inspect_err(|error| eprintln!("{error}"));
    ExitCode::from(u8::from(ending.is_err()))
}

async fn serve(path: &Path) -> Result<(), Error> {
    let config = Config::from_file(path)?;
    std::env::set_current_dir(path.parent().expect("a file is in a folder")).expect("the folder exists");
    let id = config.name.clone();
    let bidder = config.name.clone();
    let mut agent = Agent::new(config)?;
    let client = agent.client();
    agent = logged(agent, "echo", async |payload, _| Ok(payload));
    agent = logged(agent, "once", async |payload, _| Ok(payload));
    agent = logged(agent, "hold", move |payload, context| hold(id.clone(), payload, context));
    agent = logged(agent, "spin", async |payload, _| {
        let until = Instant::now() + millis(&payload["ms"]);
        while Instant::now() < until {}
        Ok(json!({}))
    });
    agent = logged(agent, "fail", async |payload, _| fail(&payload).map(Written::Unwritable));
    for skill in ["script", "script_once", "one_at_a_time"] {
        agent =
            logged(agent, skill, async |payload, context| Ok(json!({"values": in_turn(&payload, &context).await?})));
    }
    agent = logged(agent, "large", async |payload, _| Ok(letters(&payload["bytes"])));
    agent = logged(agent, "relay", async |payload, context| {
        let call = |_| options(context.call(text(&payload["intent"]), &payload["payload"]), &payload).result::<Value>();
        let results = futures::future::try_join_all((0..payload["times"].as_u64().unwrap_or(1)).map(call)).await?;
        Ok(json!({"results": results}))
    });
    agent = logged(agent, "client", async |payload, context| {
        Ok(operate(&payload, &context).await.unwrap_or_else(|error| match payload["with_details"] == true {
            true => json!({"error": error.code, "details": value(&error.details)}),
            false => json!({"error": error.code}),
        }))
    });
    let agent = agent
        .on_offer(move |offer| {
            let bid = value(&offer.payload)["bids"].get(&bidder).map_or(Some(offer.score), Value::as_f64);
            async move { bid }
        })
        .on_request("shutdown", async |_| {
            if Path::new("undecided").exists() {
                println!("{}", json!({"event": "deciding"}));
            }
            while Path::new("undecided").exists() {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            if Path::new("busy").exists() { Err(Reject::new("files half written").with("files", 2)) } else { Ok(()) }
        })
        .on_request("review", async |request| {
            println!("{}", json!({"event": "review"}));
            value(&request.payload)["reject"].as_str().map_or(Ok(()), |reason| Err(Reject::new(reason)))
        })
        .on_shutdown(async move || {
            println!("{}", json!({"event": "cleanup"}));
            client.send_message("lead", &"bye").await.expect("the hub takes the message");
        });
    let connected = agent.connect().await?;
    println!("{}", json!({"event": "connected"}));
    connected.serve().await
}

/// Adds a skill that prints its start and its end.
fn logged<O, F>(
    agent: Agent,
    skill: &'static str,
    handler: impl Fn(Value, Context) -> F + Send + Sync + 'static,
) -> Agent
where
    O: Serialize,
    F: Future<Output = Result<O, Failure>> + Send + 'static,
{
    let delivery = if skill.ends_with("once") { v1::Delivery::AtMostOnce } else { v1::Delivery::Unspecified };
    let declared = Skill::from(skill).delivery(delivery);
    let declared = if skill == "one_at_a_time" { declared.concurrency(1, "key") } else { declared };
    agent.skill(declared, move |payload, context: Context| {
        let key = context.idempotency_key().to_owned();
        let attempt = context.attempt();
        let trace_id = context.trace_id();
        println!("{}", json!({"event": "start", "skill": skill, "key": key, "attempt": attempt, "trace_id": trace_id}));
        let working = handler(payload, context.clone());
        async move {
            let result = working.await;
            println!("{}", json!({"event": "end", "skill": skill, "key": key, "cancelled": context.is_cancelled()}));
            result
        }
    })
}

async fn hold(id: String, payload: Value, context: Context) -> Result<Value, Failure> {
    let mut reports = 0;
    let mut reported_at = Instant::now();
    while !Path::new(text(&payload["until"])).exists() && (!context.is_cancelled() || payload["stubborn"] == true) {
        if payload["report_ms"].is_number() && reported_at.elapsed() >= millis(&payload["report_ms"]) {
            reports += 1;
            reported_at = Instant::now();
            context.progress("tick", Some(json!({"n": reports})));
        }
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(json!({"agent": id}))
}

/// A value, or what JSON cannot hold.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Written {
    Value(Value),
    Unwritable(HashMap<(u8, u8), String>),
}

fn fail(order: &Value) -> Result<HashMap<(u8, u8), String>, Failure> {
    match text(&order["kind"]) {
        "permanent" => Err(Failure::permanent(text(&order["message"]))),
        "decline" => Err(Failure::decline(text(&order["message"]))),
        "unwritable" => Ok(HashMap::from([((1, 2), "a pair cannot be a key".to_owned())])),
        _ => Err(Failure::new(text(&order["message"]))),
    }
}

fn ops(order: &Value) -> &[Value] {
    order["ops"].as_array().map_or(&[], Vec::as_slice)
}

async fn in_turn(order: &Value, context: &Context) -> Result<Vec<Value>, Failure> {
    let mut values = Vec::new();
    for op in ops(order) {
        values.push(script_op(op, context).await?);
    }
    Ok(values)
}

fn script_op<'a>(op: &'a Value, context: &'a Context) -> BoxFuture<'a, Result<Value, Failure>> {
    let side_by_side = move || ops(op).iter().map(|op| script_op(op, context));
    let doing = async move {
        Ok(match text(&op["op"]) {
            "step" => json!(context.step(text(&op["name"]), async |context| step(op, &context).await).await?),
            "sleep" => json!(context.sleep(millis(&op["ms"])).await?),
            "ask" => ask(op, context).await?,
            "receive" => json!(context.receive::<Value>(op.get("timeout_ms").map(millis)).await?),
            "call" => {
                let mut payload = op["payload"].clone();
                if op["random"] == true {
                    payload["nonce"] = nonce().into();
                }
                options(context.call(text(&op["intent"]), &payload), op).result().await?
            }
            "hold" => {
                println!("{}", json!({"event": "holding"}));
                hold(String::new(), op.clone(), context.clone()).await.map(|_| Value::Null)?
            }
            "emit" => {
                let data = if op["bytes"].is_number() { letters(&op["bytes"]).into() } else { op["data"].clone() };
                json!((0..op["times"].as_u64().unwrap_or(1)).try_for_each(|_| context.emit(&data))?)
            }
            "usage" if op["not_finite"] == true => json!(context.usage(&HashMap::from([("usd", f64::INFINITY)]))?),
            "usage" => json!(context.usage(&op["amounts"])?),
            "retry_after" if Path::new(text(&op["unless"])).exists() => Value::Null,
            "retry_after" => return Err(Failure::retry_after(millis(&op["ms"]), "the provider is busy")),
            "fail" if Path::new(text(&op["unless"])).exists() => Value::Null,
            "fail" => fail(op).map(|_| Value::Null)?,
            "try" => match in_turn(op, context).await {
                Ok(values) => json!({"values": values}),
                Err(failure) => json!({"error": failure.to_string()}),
            },
            "all" => futures::future::try_join_all(side_by_side()).await?.into(),
            "race" => {
                let (value, winner, _losers) = futures::future::select_all(side_by_side()).await;
                json!({"winner": winner, "value": value?})
            }
            other => panic!("no operation is called {other}"),
        })
    };
    doing.boxed()
}

async fn step(op: &Value, context: &Context) -> Result<Written, Failure> {
    println!("{}", json!({"event": "step", "name": op["name"], "key": context.idempotency_key()}));
    while op["until"].is_string() && !Path::new(text(&op["until"])).exists() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    let values = in_turn(op, context).await?;
    if op["kind"].is_string() && !Path::new(text(&op["unless"])).exists() {
        return fail(op).map(Written::Unwritable);
    }
    let value = if op["bytes"].is_number() {
        letters(&op["bytes"]).into()
    } else {
        json!({"nonce": nonce(), "values": values})
    };
    Ok(Written::Value(value))
}

async fn ask(op: &Value, context: &Context) -> Result<Value, Error> {
    let mut ask = context.ask(text(&op["type"]), text(&op["to"]), &op["payload"]);
    if let Some(schema) = op.get("answer_schema") {
        ask = ask.answer_schema(schema.clone());
    }
    if let Some(ms) = op.get("expires_in_ms") {
        ask = ask.expires_in(millis(ms));
    }
    let answered = ask.answer().await?;
    let response_payload = value(&answered.response_payload);
    Ok(
        json!({"status": word(answered.status()), "approved": answered.is_approved(), "response_payload": response_payload}),
    )
}

fn nonce() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// A value of one of the API's enums, as JSON has it.
fn word(choice: impl std::fmt::Debug) -> String {
    format!("{choice:?}").to_lowercase()
}

async fn operate(order: &Value, context: &Context) -> Result<Value, Error> {
    let client = context.client();
    let payload = if order["bytes"].is_number() { letters(&order["bytes"]).into() } else { order["payload"].clone() };
    let call = options(client.call(text(&order["intent"]), &payload), order);
    Ok(match text(&order["op"]) {
        "call" => json!({"result": call.result::<Value>().await?}),
        "stream" => {
            let reports = Arc::new(Mutex::new(Vec::new()));
            let kept = reports.clone();
            let call = call.on_progress(move |report| {
                kept.lock().unwrap().push(json!({"note": report.note, "data": value(&report.data)}));
            });
            let events = Arc::new(Mutex::new(Vec::new()));
            let kept = events.clone();
            let call = call.on_output(order["nested"] == true, move |event| kept.lock().unwrap().push(event));
            let result: Value = call.result().await?;
            json!({"progress": *reports.lock().unwrap(), "chunks": standing(&events.lock().unwrap()), "result": result})
        }
        "watch" => watch(order, context).await?,
        "watch_url" => {
            let request =
                v1::CreateWatchLinkRequest { idempotency_key: text(&order["key"]).into(), ..Default::default() };
            json!({"url": client.watch_url(request).await?})
        }
        "calls" => {
            let label = labels(order).map(|(name, value)| format!("{name}={value}")).collect();
            let request = v1::ListCallsRequest { skill: text(&order["skill"]).into(), label, ..Default::default() };
            json!({"keys": client.all(request).await?.calls.into_iter().map(|call| call.idempotency_key).collect::<Value>()})
        }
        "usage" => {
            let groups =
                client.send(v1::GetUsageRequest { by: text(&order["by"]).into(), ..Default::default() }).await?.groups;
            json!({"groups": groups.into_iter().map(|group| (group.name, value(&group.usage))).collect::<Value>()})
        }
        "graph" => {
            let run = client.create_task_graph(&json!({"nodes": order["nodes"]})).await?;
            let nodes = client.wait_for_completion(&run.run_id).await?.nodes;
            json!({"outputs": nodes.into_iter().map(|node| (node.id, value(&node.output))).collect::<Value>()})
        }
        "plan" => {
            let asked = client.submit_plan(&order["plan"], "lead", None).await?;
            let answered = client.wait_for_response(&asked.req_id).await?;
            json!({"status": word(answered.status()), "response_payload": value(&answered.response_payload)})
        }
        "send" => client.send_message(text(&order["to"]), &order["content"]).await.map(|_| json!({}))?,
        "inbox" => {
            let messages = client.read_inbox(millis(&order["wait_ms"]), true).await?;
            json!({"contents": messages.iter().map(|message| value(&message.content)).collect::<Value>()})
        }
        "start" => {
            let started = call.start().await?;
            json!({"idempotency_key": started.idempotency_key, "state": word(started.state())})
        }
        "send_to_call" => client.send_to_call(text(&order["key"]), &order["data"]).await.map(|()| json!({}))?,
        "journal" => {
            let shown = |entry: &v1::JournalEntry| {
                let kind = word(entry.kind());
                let state = word(entry.state());
                json!({"kind": kind, "name": entry.name, "state": state, "attempt": entry.attempt, "result": value(&entry.result)})
            };
            json!({"entries": client.get_journal(text(&order["key"])).await?.iter().map(shown).collect::<Value>()})
        }
        "pending" => json!({"block": client.pending_requests_block().await?}),
        "tool" => json!({"text": client.dispatch_tool(text(&order["name"]), &order["input"]).await}),
        "tools" => {
            let format = if order["format"] == "openai" { ToolFormat::OpenAi } else { ToolFormat::Anthropic };
            json!({"tools": client.team_tools(format).await?})
        }
        other => panic!("no operation is called {other}"),
    })
}

fn options(call: Call, order: &Value) -> Call {
    let call = call.to(text(&order["to"])).key(text(&order["key"]));
    let call = labels(order).fold(call, |call, (name, value)| call.label(name, value));
    if order["budget"].is_null() { call } else { call.budget(order["budget"].clone()) }
}

fn labels(order: &Value) -> impl Iterator<Item = (&str, &str)> {
    order["labels"].as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), text(value)))
}

async fn watch(order: &Value, context: &Context) -> Result<Value, Error> {
    let responses: Vec<_> =
        context.client().watch_call(text(&order["key"]), order["nested"] == true).try_collect().await?;
    let mut events = Vec::new();
    let mut result = Value::Null;
    for response in responses {
        match response.event {
            Some(Event::Chunk(chunk)) => events.push(Streamed::Chunk(response.id, chunk)),
            Some(Event::Reset(reset)) => events.push(Streamed::Reset(reset.after)),
            Some(Event::End(call)) => result = value(&call.into_result()?.result),
            _ => {}
        }
    }
    Ok(json!({"chunks": standing(&events), "result": result}))
}

/// The data of the chunks that no reset has dropped.
fn standing(events: &[Streamed]) -> Vec<Value> {
    let mut chunks = Vec::new();
    for event in events {
        match event {
            Streamed::Chunk(id, chunk) => chunks.push((id, value(&chunk.data))),
            Streamed::Reset(after) => chunks.retain(|(id, _)| *id <= after),
        }
    }
    chunks.into_iter().map(|(_, data)| data).collect()
}

fn value(json: &Option<Json>) -> Value {
    json.as_ref().map(Json::value).unwrap_or_default()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn millis(value: &Value) -> Duration {
    Duration::from_millis(value.as_u64().unwrap_or_default())
}

fn letters(count: &Value) -> String {
    "x".repeat(count.as_u64().unwrap_or_default() as usize)
}
