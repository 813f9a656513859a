//! `RunBatch`: many questions about runs on one stream.

use futures::{Stream, StreamExt};
use prost::Message;
use reach_auth::{Access, Caller};
use reach_proto::{
    Code, batched,
    v1::{RunAnswer, RunBatchRequest, RunBatchResponse, RunQuestion, run_question::Question},
};
use tokio::task::JoinSet;
use tonic::{Status, Streaming};

use crate::Scheduler;

/// Together they bound what waits for a client that does not read.
const MAX_OPEN: usize = 1024;
const MAX_RUN_BYTES: usize = 64 << 10;

impl Scheduler {
    pub fn answer_batches(
        self,
        caller: Caller,
        mut batches: Streaming<RunBatchRequest>,
    ) -> impl Stream<Item = Result<RunBatchResponse, Status>> {
        let answers = async_stream::stream! {
            // Each has a task, so that none holds a connection to the database while the client is slow.
            let (mut open, mut listening) = (JoinSet::new(), true);
            while listening || !open.is_empty() {
                tokio::select! {
                    biased;
                    Some(answer) = open.join_next() => yield answer.map_err(|panic| Status::internal(panic.to_string())),
                    batch = batches.next(), if listening => match batch {
                        Some(Ok(batch)) => for question in batch.questions {
                            match open.len() {
                                ..MAX_OPEN => drop(open.spawn(self.clone().answer(caller.clone(), question))),
                                _ => yield Ok(RunAnswer { id: question.id, ..Default::default() }),
                            }
                        },
                        Some(Err(status)) => yield Err(status),
                        None => listening = false,
                    },
                }
            }
        };
        let frames =
            batched(answers, |(frame, broken): &mut (RunBatchResponse, Option<Status>), answer| match answer {
                Ok(answer) => frame.answers.push_mut(answer).encoded_len(),
                Err(status) => {
                    *broken = Some(status);
                    reach_proto::BATCH_BYTES
                }
            });
        frames.map(|(frame, broken)| broken.map_or(Ok(frame), Err))
    }

    async fn answer(self, caller: Caller, RunQuestion { id, question }: RunQuestion) -> RunAnswer {
        let run = match question {
            Some(Question::Create(graph)) => match caller.may(Access::Work, "CreateRun") {
                Ok(()) => self.create(&caller, graph).await.map(Some),
                Err(denied) => Err(denied),
            },
            Some(Question::Get(get)) => {
                self.get(&caller.team, &get).await.map(|run| (run.encoded_len() <= MAX_RUN_BYTES).then_some(run))
            }
            None => Err(Code::InvalidArgument.error("a question needs `create` or `get`")),
        };
        match run {
            Ok(run) => RunAnswer { id, run, error: None },
            Err(error) => RunAnswer { id, run: None, error: Some(error) },
        }
    }
}
