//! Reads server-sent events, with any kind of line break, and passes over what it does not know.

use std::time::Duration;

use reach_proto::MAX_FRAME_BYTES;
use reqwest::{Response, header::CONTENT_TYPE};

use crate::adopt::web::in_plain_words;

pub const MEDIA_TYPE: &str = "text/event-stream";

pub struct EventStream {
    response: Response,
    unread: Vec<u8>,
    /// Where in `unread` the next line starts, and how far it is known to have no end.
    line_start: usize,
    searched: usize,
    /// The last line ended with a carriage return, so a line feed that follows belongs to it.
    is_after_return: bool,
    pub last_id: Option<String>,
    /// How long the server wants a client to wait before it connects again.
    pub retry: Option<Duration>,
}

#[derive(Default)]
pub struct Event {
    pub name: String,
    pub data: String,
}

impl Event {
    pub fn is_message(&self) -> bool {
        matches!(self.name.as_str(), "" | "message")
    }
}

pub fn is_event_stream(response: &Response) -> bool {
    let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    response.status().is_success() && content_type.is_some_and(|text| text.to_ascii_lowercase().contains(MEDIA_TYPE))
}

impl EventStream {
    pub fn new(response: Response) -> Self {
        Self {
            response,
            unread: Vec::new(),
            line_start: 0,
            searched: 0,
            is_after_return: false,
            last_id: None,
            retry: None,
        }
    }

    /// The next event that has data, or `None` at the end.
    pub async fn next(&mut self) -> anyhow::Result<Option<Event>> {
        let mut event = Event::default();
        while let Some(line) = self.next_line().await? {
            let line = line.trim_start_matches('\u{feff}');
            let (field, value) = line.split_once(':').unwrap_or((line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value);
            match field {
                "" if line.is_empty() && !event.data.trim().is_empty() => return Ok(Some(event)),
                "" if line.is_empty() => event = Event::default(),
                "event" => event.name = value.to_owned(),
                "data" => event.data.extend([value, "\n"]),
                "id" => self.last_id = Some(value.to_owned()),
                "retry" => self.retry = value.parse().ok().map(Duration::from_millis).or(self.retry),
                _ => {}
            }
            anyhow::ensure!(event.data.len() <= MAX_FRAME_BYTES, "an event is longer than {MAX_FRAME_BYTES} bytes");
        }
        // A server may close the stream without the empty line after its last event.
        Ok(Some(event).filter(|event| !event.data.trim().is_empty()))
    }

    async fn next_line(&mut self) -> anyhow::Result<Option<String>> {
        loop {
            if let Some(found) = self.unread[self.searched..].iter().position(|byte| matches!(byte, b'\n' | b'\r')) {
                let end = self.searched + found;
                let line = self.take_line(end);
                let is_rest_of_break = line.is_empty() && self.is_after_return && self.unread[end] == b'\n';
                self.is_after_return = self.unread[end] == b'\r';
                if !is_rest_of_break {
                    return Ok(Some(line));
                }
                continue;
            }
            self.unread.drain(..std::mem::take(&mut self.line_start));
            self.searched = self.unread.len();
            anyhow::ensure!(self.searched <= MAX_FRAME_BYTES, "a line is longer than {MAX_FRAME_BYTES} bytes");
            match self.response.chunk().await.map_err(in_plain_words)? {
                Some(chunk) => self.unread.extend(chunk),
                None if self.unread.is_empty() => return Ok(None),
                None => self.unread.push(b'\n'),
            }
        }
    }

    fn take_line(&mut self, end: usize) -> String {
        let line = String::from_utf8_lossy(&self.unread[self.line_start..end]).into_owned();
        self.line_start = end + 1;
        self.searched = end + 1;
        line
    }
}
