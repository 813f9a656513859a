//! The test kit, used as its users would.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use reach_sdk::{Code, Context, Failure, Reject, testing::TestCall, v1::EntryKind};
use serde_json::{Value, json};

const HOUR: Duration = Duration::from_secs(3600);

/// Stands for a model, which never says the same twice.
fn new_number() -> u32 {
    static LAST: AtomicU32 = AtomicU32::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

#[tokio::test]
async fn a_handler_with_every_kind_of_entry_survives_a_crash_after_each() {
    let handler = async |topic: String, context: Context| {
        let outer = context.step("outer", async |step| Ok(step.step("inner", async |_| Ok(new_number())).await?));
        let draft = outer.await?;
        let failed = context.step("flaky", async |_| Err::<(), _>(Failure::new("no luck"))).await.is_err();
        let review = context.ask("review", "lead", &json!({"draft": draft})).answer().await?;
        context.sleep(HOUR).await?;
        let note: Option<String> = context.receive(None).await?;
        let nothing: Option<String> = context.receive(Some(HOUR)).await?;
        let posted: String = context.call("post", &json!({"topic": topic, "draft": draft})).result().await?;
        Ok(json!([failed, review.reason, note, nothing, posted]))
    };
    let test = TestCall::new(handler)
        .answer("review", |_| Err::<(), _>(Reject::new("shorter")))
        .skill("post", |payload: Value| Ok(payload["topic"].clone()))
        .message(&"hurry")
        .crash_everywhere();

    let run = test.run::<Value>(&"tides").await.unwrap();

    assert_eq!(run.result, json!([true, "shorter", "hurry", null, "tides"]));
    let kinds: Vec<_> = run.journal.iter().map(|entry| entry.kind()).collect();
    use EntryKind::{Ask, Call, Receive, Sleep, Step};
    assert_eq!(kinds, [Step, Step, Step, Ask, Sleep, Receive, Receive, Call]);
}

#[tokio::test]
#[should_panic(expected = "the call of `refund` with {\"amount\":")]
async fn a_call_that_differs_between_attempts_is_found() {
    let handler = async |(): (), context: Context| {
        Ok(context.call("refund", &json!({"amount": new_number()})).result::<bool>().await?)
    };
    let _ = TestCall::new(handler).skill("refund", |_: Value| Ok(true)).crash_everywhere().run::<bool>(&()).await;
}

#[tokio::test]
#[should_panic(expected = "was never replayed")]
async fn a_step_whose_name_differs_between_attempts_is_found() {
    let handler = async |(): (), context: Context| Ok(context.step(&new_number().to_string(), async |_| Ok(1)).await?);
    let _ = TestCall::new(handler).crash_everywhere().run::<u32>(&()).await;
}

#[tokio::test]
#[should_panic(expected = "would wait for ever for the request `review`")]
async fn a_wait_that_nothing_ends_is_named() {
    let handler = async |(): (), context: Context| Ok(context.ask("review", "lead", &json!({})).answer().await?.reason);
    let _ = TestCall::new(handler).run::<String>(&()).await;
}

#[tokio::test]
async fn the_earliest_time_is_skipped_to_first() {
    let handler = async |(): (), context: Context| {
        tokio::select! {
            biased;
            _ = context.sleep(2 * HOUR) => Ok("slept".to_owned()),
            request = context.ask("review", "lead", &json!({})).expires_in(HOUR).answer() => {
                Ok(format!("{:?}", request?.status()))
            }
        }
    };
    assert_eq!(TestCall::new(handler).crash_everywhere().run::<String>(&()).await.unwrap().result, "Expired");
}

#[tokio::test]
async fn no_time_is_skipped_while_a_step_works() {
    let handler = async |(): (), context: Context| {
        let work = context.step("work", async |_| {
            tokio::time::sleep(Duration::from_millis(20)).await;
            Ok(())
        });
        tokio::select! {
            biased;
            _ = context.sleep(HOUR) => Ok(false),
            _ = work => Ok(true),
        }
    };
    assert!(TestCall::new(handler).run::<bool>(&()).await.unwrap().result);
}

#[tokio::test]
async fn a_sleep_in_another_task_is_skipped_too() {
    let handler = async |(): (), context: Context| Ok(tokio::spawn(context.sleep(HOUR)).await?.is_ok());
    assert!(TestCall::new(handler).run::<bool>(&()).await.unwrap().result);
}

#[tokio::test]
async fn a_failure_is_given_to_the_test() {
    let handler = async |intent: String, context: Context| Ok(context.call(&intent, &json!({})).result::<()>().await?);
    let test = TestCall::new(handler).skill("pay", |_: Value| Err::<(), _>(Code::TimedOut.error("too slow")));

    assert!(test.run::<()>(&"pay").await.unwrap_err().to_string().contains("too slow"));
    assert!(test.run::<()>(&"ship").await.unwrap_err().to_string().contains("the test has no skill `ship`"));
}
