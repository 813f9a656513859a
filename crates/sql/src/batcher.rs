//! Many callers, one commit. Whatever is waiting is committed at once, and what arrives meanwhile forms the next batch.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use backon::{ExponentialBuilder, Retryable};
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot},
};

use crate::{Db, SqlError};

/// Work that is cheaper in batches.
pub trait Batch: Send + Sync + 'static {
    /// One caller's part.
    type Item: Send + Sync + 'static;
    /// That caller's answer.
    type Output: Send + 'static;

    /// Roughly how many bytes an item writes.
    fn bytes(_item: &Self::Item) -> usize {
        0
    }

    /// Does all of `items` or none, and answers each in order. It may be run again after a commit whose answer was
    /// lost, and must then recognise its own work.
    fn run(&self, items: &[Self::Item]) -> impl Future<Output = Result<Vec<Self::Output>, SqlError>> + Send;
}

/// An item, and what came of it.
pub type Answered<B> = (<B as Batch>::Item, Result<<B as Batch>::Output, SqlError>);

type Reply<B> = Box<dyn FnOnce(Vec<Answered<B>>) + Send>;

/// Items that go into one batch, and are answered together.
struct Group<B: Batch> {
    items: Vec<B::Item>,
    bytes: usize,
    reply: Reply<B>,
}

/// A handle to a task that runs batches. An item is done even if its caller goes away. The queue has no bound of its
/// own: each caller has at most one item in it.
pub struct Batcher<B: Batch>(mpsc::UnboundedSender<Group<B>>);

/// A batch takes no further group once it has this much, so it has less than twice as much.
const MAX_ITEMS: usize = 1024;
/// Where commits are quick, a batch stops at this many items. If it took all that waits, every other task would idle
/// during the commit, and the database would idle after it.
const MIN_ITEMS: usize = 256;
/// A batch may have an item for each such span that the last one took. So on a slow disk, batches grow.
const TIME_PER_ITEM: Duration = Duration::from_micros(30);
const MAX_BYTES: usize = 32 << 20;
/// After a transient error a batch is tried again in 10 ms, and then in 200. That outlasts a dropped connection or a
/// deadlock, but not an outage.
const RETRIES: ExponentialBuilder =
    ExponentialBuilder::new().with_min_delay(Duration::from_millis(10)).with_factor(20.0).with_max_times(2);

impl<B: Batch> Batcher<B> {
    /// A handle, and the task behind it, which ends with the last handle.
    pub fn new(db: &Db, batch: B) -> (Self, impl Future<Output = anyhow::Result<()>> + Send + use<B>) {
        let (sender, queue) = mpsc::unbounded_channel();
        let is_postgres = db.is_shared();
        let work = run_batches(batch, queue);
        let task = async move {
            if is_postgres {
                work.await;
                return Ok(());
            }
            on_own_thread(work).await
        };
        (Self(sender), task)
    }

    /// Queues `items` at one stroke, since the first would otherwise start a commit of its own. `reply` gets them back with
    /// their answers after the commit, or after each if they need several.
    pub fn submit_all(&self, items: Vec<B::Item>, reply: impl FnOnce(Vec<Answered<B>>) + Clone + Send + 'static) {
        let mut rest = items.into_iter();
        while rest.len() > 0 {
            let mut items = Vec::with_capacity(rest.len().min(MIN_ITEMS));
            let mut bytes = 0;
            while has_room(items.len(), bytes, MIN_ITEMS)
                && let Some(item) = rest.next()
            {
                bytes += B::bytes(&item);
                items.push(item);
            }
            self.send(Group { items, bytes, reply: Box::new(reply.clone()) });
        }
    }

    /// Queues `item` at once, and gives it back with its answer.
    pub fn exchange(&self, item: B::Item) -> impl Future<Output = Answered<B>> + use<B> {
        let (sender, receiver) = oneshot::channel();
        let reply = Box::new(|mut answered: Vec<_>| drop(sender.send(answered.remove(0))));
        self.send(Group { bytes: B::bytes(&item), items: vec![item], reply });
        async {
            match receiver.await {
                Ok(answer) => answer,
                Err(_process_is_ending) => std::future::pending().await,
            }
        }
    }

    /// Queues `item`, and gives its answer.
    pub async fn run(&self, item: B::Item) -> Result<B::Output, SqlError> {
        self.exchange(item).await.1
    }

    fn send(&self, group: Group<B>) {
        // The task is gone only when the process is ending.
        let _ = self.0.send(group);
    }
}

impl<B: Batch> Clone for Batcher<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

fn has_room(items: usize, bytes: usize, max_items: usize) -> bool {
    items < max_items && bytes < MAX_BYTES
}

async fn run_batches<B: Batch>(batch: B, mut queue: mpsc::UnboundedReceiver<Group<B>>) {
    let mut max_items = MIN_ITEMS;
    while let Some(Group { mut items, mut bytes, reply }) = queue.recv().await {
        let mut replies = vec![(items.len(), reply)];
        while has_room(items.len(), bytes, max_items)
            && let Ok(group) = queue.try_recv()
        {
            bytes += group.bytes;
            replies.push((group.items.len(), group.reply));
            items.extend(group.items);
        }
        let began_at = Instant::now();
        let outputs = run_apart_on_failure(&batch, &items).await;
        max_items = (began_at.elapsed().div_duration_f64(TIME_PER_ITEM) as usize).clamp(MIN_ITEMS, MAX_ITEMS);
        let mut answered = items.into_iter().zip(outputs);
        for (count, reply) in replies {
            reply(answered.by_ref().take(count).collect());
        }
    }
}

/// Runs `task` where SQLite's statements block nothing else, until it ends or this is dropped.
async fn on_own_thread(task: impl Future<Output = ()> + Send + 'static) -> anyhow::Result<()> {
    let (_wanted, unwanted) = oneshot::channel::<()>();
    let work = async {
        tokio::select! {
            biased;
            _ = unwanted => {}
            () = task => {}
        }
    };
    Ok(tokio::task::spawn_blocking(|| Handle::current().block_on(work)).await?)
}

/// Runs a batch. If the database refuses it, its halves are run apart, so that one bad row fails nobody else.
async fn run_apart_on_failure<B: Batch>(batch: &B, items: &[B::Item]) -> Vec<Result<B::Output, SqlError>> {
    let mut parts = VecDeque::from([items]);
    let mut outputs = Vec::with_capacity(items.len());
    while let Some(part) = parts.pop_front() {
        let run = || batch.run(part);
        match run.retry(RETRIES).when(SqlError::is_transient).await {
            Ok(answers) => outputs.extend(answers.into_iter().map(Ok)),
            Err(error) if error.is_transient() || part.len() == 1 => {
                tracing::warn!("the database failed: {error}");
                outputs.extend(part.iter().map(|_| Err(error.clone())));
            }
            Err(_) => {
                let (first, second) = part.split_at(part.len() / 2);
                parts.push_front(second);
                parts.push_front(first);
            }
        }
    }
    outputs
}
