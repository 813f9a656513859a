//! One client's open calls. Whatever is still open when it is dropped has hung up.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use reach_proto::{
    Error,
    internal::ShapeAnswer,
    v1::{CallEvent, call_event},
};
use tonic::Status;

use crate::{
    engine::Engine,
    outbox::{Outbox, Unread},
    rules::{Event, Key, Submission, Waiter, Wish},
};

pub struct Line {
    engine: Engine,
    outbox: Outbox,
    unread: Unread,
    /// By serial number: the client's id for a call, and its key once the rules have it.
    open: HashMap<u64, (i64, Option<Key>)>,
    serials: HashMap<i64, u64>,
    /// Calls that wait for the model or the registry. They hold up no others.
    preparing: FuturesUnordered<BoxFuture<'static, (u64, Result<Prepared, Error>)>>,
}

/// What a request comes to.
pub enum Prepared {
    Submit(Key, Box<Submission>),
    Ask(Key, Waiter),
    Shape(ShapeAnswer),
}

pub enum Answer {
    Event(CallEvent),
    Shape(ShapeAnswer),
    /// The answer to an empty batch.
    Nothing,
    Broken(Status),
}

impl Line {
    pub fn new(engine: Engine) -> Self {
        let (outbox, unread) = Outbox::new();
        Self {
            engine,
            outbox,
            unread,
            open: HashMap::new(),
            serials: HashMap::new(),
            preparing: FuturesUnordered::new(),
        }
    }

    /// Opens a call under the client's `id`, in place of any other that has it.
    pub fn open<F>(&mut self, id: i64, wish: Wish, prepare: impl FnOnce(Waiter) -> F)
    where
        F: Future<Output = Result<Prepared, Error>> + Send + 'static,
    {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let serial = SERIALS.fetch_add(1, Ordering::Relaxed);
        let mut preparing = prepare(Waiter { outbox: self.outbox.clone(), serial, wish })
            .map(move |prepared| (serial, prepared))
            .boxed();
        let replaced = self.serials.insert(id, serial);
        self.open.insert(serial, (id, None));
        match (&mut preparing).now_or_never() {
            Some((_, Ok(Prepared::Submit(key, submission)))) => {
                self.hand_over(serial, key.clone(), Event::Submitted(key, submission))
            }
            Some((_, Ok(Prepared::Ask(key, waiter)))) => self.hand_over(serial, key.clone(), Event::Asked(key, waiter)),
            Some(answer) => self.preparing.push(std::future::ready(answer).boxed()),
            None => self.preparing.push(preparing),
        }
        // Only now, so that a waiting call does not lose its last caller on the way.
        replaced.into_iter().for_each(|serial| self.close(serial));
    }

    pub fn hang_up(&mut self, id: i64) {
        self.serials.remove(&id).into_iter().for_each(|serial| self.close(serial));
    }

    /// The next answer to an open call. It is safe to cancel.
    pub async fn next(&mut self) -> Answer {
        loop {
            let (serial, mut answer) = tokio::select! {
                biased;
                Some((serial, prepared)) = self.preparing.next() => (serial, match prepared {
                    Ok(Prepared::Submit(key, submission)) => {
                        self.hand_over(serial, key.clone(), Event::Submitted(key, submission));
                        continue;
                    }
                    Ok(Prepared::Ask(key, waiter)) => {
                        self.hand_over(serial, key.clone(), Event::Asked(key, waiter));
                        continue;
                    }
                    Ok(Prepared::Shape(shape)) => Answer::Shape(shape),
                    Err(error) => Answer::Event(CallEvent { id: 0, event: Some(call_event::Event::Error(error)) }),
                }),
                Some((serial, event)) = self.unread.next() => (serial, Answer::Event(event)),
            };
            let Some(&(id, _)) = self.open.get(&serial) else { continue };
            if let Answer::Event(CallEvent { id: place, .. }) | Answer::Shape(ShapeAnswer { id: place, .. }) =
                &mut answer
            {
                *place = id;
            }
            if !matches!(&answer, Answer::Event(event) if !event.is_last()) {
                self.open.remove(&serial);
                self.serials.remove(&id);
            }
            return answer;
        }
    }

    /// Serves a stream of batches. `take` opens a batch's calls, and says whether it was empty.
    pub fn serve<B>(
        mut self,
        mut batches: impl Stream<Item = Result<B, Status>> + Unpin,
        mut take: impl FnMut(&mut Self, B) -> bool,
    ) -> impl Stream<Item = Answer> {
        async_stream::stream! {
            let mut listening = true;
            while listening || !self.open.is_empty() {
                tokio::select! {
                    biased;
                    batch = batches.next(), if listening => match batch {
                        Some(Ok(batch)) => if take(&mut self, batch) { yield Answer::Nothing },
                        Some(Err(status)) => { yield Answer::Broken(status); break }
                        None => listening = false,
                    },
                    answer = self.next() => yield answer,
                }
            }
        }
    }

    fn hand_over(&mut self, serial: u64, key: Key, event: Event) {
        if let Some((_, place)) = self.open.get_mut(&serial) {
            *place = Some(key);
            self.engine.send(event);
        }
    }

    fn close(&mut self, serial: u64) {
        if let Some((_, Some(key))) = self.open.remove(&serial) {
            self.engine.send(Event::HungUp(key, serial));
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        std::mem::take(&mut self.serials).into_values().for_each(|serial| self.close(serial));
    }
}
