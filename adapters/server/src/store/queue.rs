//! The way to a store that has one connection, on which swaps that arrive together share a commit.

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::{Page, Reply, StoreError, Swap, Swapped, Used};
use crate::ledger::Account;

/// A batch takes no more swaps once it has this many, or this many bytes to write.
const BATCH: usize = 256;
const BATCH_BYTES: usize = 2 << 20;

pub(super) type Answer<T> = oneshot::Sender<Result<T, StoreError>>;

pub(super) enum Job {
    Swaps(Vec<Swap>, Vec<Answer<Swapped>>),
    Held(Answer<u64>),
    Used(Account, Answer<Option<Used>>),
    /// The slots after this one. An empty one comes before all.
    List(Bytes, Answer<Option<Page>>),
    AcceptLoss(Answer<()>),
}

#[derive(Clone, Debug)]
pub(super) struct Queue(mpsc::Sender<Job>);

pub(super) struct Inbox {
    jobs: mpsc::Receiver<Job>,
    /// The job that ended the last batch.
    next: Option<Job>,
}

impl Queue {
    pub(super) fn new() -> (Self, Inbox) {
        let (queue, jobs) = mpsc::channel(4 * BATCH);
        (Self(queue), Inbox { jobs, next: None })
    }

    pub(super) fn swap(&self, swap: Swap) -> Reply<'_, Swapped> {
        self.ask(|answer| Job::Swaps(vec![swap], vec![answer]))
    }

    pub(super) fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(Answer<T>) -> Job,
    ) -> Reply<'_, T> {
        let (answer, reply) = oneshot::channel();
        let job = job(answer);
        Box::pin(async {
            let stopped = || StoreError::new("the thread or task that serves it has stopped");
            self.0.send(job).await.map_err(|_| stopped())?;
            reply.await.map_err(|_| stopped())?
        })
    }
}

impl Inbox {
    #[cfg(feature = "postgres")]
    pub(super) async fn next(&mut self) -> Option<Job> {
        let first = match self.next.take() {
            Some(job) => job,
            None => self.jobs.recv().await?,
        };
        Some(self.gather(first))
    }

    #[cfg(feature = "sqlite")]
    pub(super) fn blocking_next(&mut self) -> Option<Job> {
        let first = self.next.take().or_else(|| self.jobs.blocking_recv())?;
        Some(self.gather(first))
    }

    /// Joins the swaps that are waiting to a first one.
    fn gather(&mut self, first: Job) -> Job {
        if !matches!(first, Job::Swaps(..)) {
            return first;
        }
        let (mut swaps, mut answers, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut next = Some(first);
        while swaps.len() < BATCH && bytes < BATCH_BYTES {
            let Some(Job::Swaps(more, to)) = next else { break };
            // Whoever timed out in the queue has been told 503 already.
            for (swap, answer) in more.into_iter().zip(to).filter(|(_, to)| !to.is_closed()) {
                bytes += swap.new.as_ref().map_or(0, |(value, _)| value.len());
                swaps.push(swap);
                answers.push(answer);
            }
            next = self.jobs.try_recv().ok();
        }
        self.next = next;
        Job::Swaps(swaps, answers)
    }
}

/// Gives each swap of a batch its own result, or all of them the batch's error.
pub(super) fn deliver(
    answers: Vec<Answer<Swapped>>,
    results: Result<Vec<Result<Swapped, StoreError>>, StoreError>,
) {
    let results = results.unwrap_or_else(|error| vec![Err(error); answers.len()]);
    answers.into_iter().zip(results).for_each(|(answer, result)| _ = answer.send(result));
}
