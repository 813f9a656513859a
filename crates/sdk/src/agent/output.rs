//! What one attempt has emitted and used, until the hub has stored it.

use std::collections::VecDeque;

use reach_proto::{
    Error,
    output::{MAX_CHUNK_BYTES, MAX_CHUNKS, MAX_STREAM_BYTES},
    v1::{self, output::Content},
};

#[derive(Default)]
pub struct HeldOutput {
    unacknowledged: VecDeque<v1::Output>,
    last_number: i64,
    chunks: usize,
    chunk_bytes: usize,
}

impl HeldOutput {
    /// Numbers a piece of output, and keeps it.
    pub fn add(&mut self, mut output: v1::Output) -> Result<v1::Output, Error> {
        if let Some(Content::Chunk(data)) = &output.content {
            self.count_chunk(data.text.len())?;
        }
        self.last_number += 1;
        output.number = self.last_number;
        self.unacknowledged.push_back(output.clone());
        Ok(output)
    }

    pub fn acknowledge(&mut self, number: i64) {
        while self.unacknowledged.pop_front_if(|output| output.number <= number).is_some() {}
    }

    pub fn unacknowledged(&self) -> impl Iterator<Item = &v1::Output> {
        self.unacknowledged.iter()
    }

    fn count_chunk(&mut self, bytes: usize) -> Result<(), Error> {
        if bytes > MAX_CHUNK_BYTES {
            let message = format!("the chunk has {bytes} bytes, and is larger than {MAX_CHUNK_BYTES}");
            return Err(Error::limit(message, "max_chunk_bytes", MAX_CHUNK_BYTES));
        }
        if self.chunks >= MAX_CHUNKS {
            return Err(Error::limit(format!("the call has {MAX_CHUNKS} chunks"), "max_chunks", MAX_CHUNKS));
        }
        if self.chunk_bytes + bytes > MAX_STREAM_BYTES {
            let message = format!("the call's chunks would have more than {MAX_STREAM_BYTES} bytes");
            return Err(Error::limit(message, "max_stream_bytes", MAX_STREAM_BYTES));
        }
        self.chunks += 1;
        self.chunk_bytes += bytes;
        Ok(())
    }
}
