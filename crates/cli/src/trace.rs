//! `reach trace`.

use reach_sdk::{Client, v1};

use crate::{
    error::CliResult,
    terminal::{Output, between, short},
};

/// `id` is that of a trace or of a run. The two look alike, so it is first tried as a run's.
pub async fn run(id: String, failed: bool, client: &Client, output: Output) -> CliResult {
    let run = client.send(v1::GetRunRequest { run_id: id.clone(), page_size: 1, ..Default::default() }).await;
    let trace_id = match run {
        Ok(run) => run.trace_id,
        Err(_) => id,
    };
    let trace = client.send(v1::GetTraceRequest { trace_id, failed }).await?;
    output.show(&trace, |trace| {
        let mut lines = vec![format!("trace {}", trace.trace_id)];
        draw_tree(&trace.spans, "", &mut lines);
        if trace.spans.is_empty() {
            lines.push("Nothing in it has failed.".to_owned());
        }
        if trace.truncated {
            lines.push("The trace is larger than this; the rest is left out.".to_owned());
        }
        lines
    });
    Ok(())
}

fn draw_tree(spans: &[v1::Span], indent: &str, lines: &mut Vec<String>) {
    for (index, span) in spans.iter().enumerate() {
        let is_last = index + 1 == spans.len();
        let branch = if is_last { "└─ " } else { "├─ " };
        let child_indent = if is_last { "   " } else { "│  " };
        lines.push(format!("{indent}{branch}{}", describe(span)));
        draw_tree(&span.children, &format!("{indent}{child_indent}"), lines);
    }
}

fn describe(span: &v1::Span) -> String {
    let mut parts = vec![
        format!("{} {}", span.kind, short(&span.name, 60)),
        span.state.clone(),
        between(span.started_at, span.finished_at),
    ];
    if span.to.is_empty() {
        parts.push(format!("by {}", span.from));
    } else {
        parts.push(format!("to {}", span.to));
    }
    if span.attempts > 1 {
        parts.push(format!("{} attempts", span.attempts));
    }
    parts.push(format!("[{}]", short(&span.id, 80)));
    if let Some(error) = &span.error {
        parts.push(short(&error.to_string(), 160));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("  ")
}
