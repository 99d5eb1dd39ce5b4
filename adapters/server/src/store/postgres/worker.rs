//! The task that owns the connection, and makes it again after any error.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::{Client, Error};

use super::statements::{self, Batch, failed};
use crate::store::queue::{Inbox, Job, deliver};
use crate::store::witness::Witness;
use crate::store::{StoreError, Swap, Swapped};

const PATIENCE: Duration = Duration::from_secs(5);

/// Makes a connection, and spawns the task that drives it.
type Connect = dyn Fn() -> BoxFuture<'static, Result<(Client, AbortHandle), Error>> + Send + Sync;

pub(super) struct Worker {
    connect: Box<Connect>,
    line: Option<Line>,
    witness: Witness,
}

struct Line(Arc<Client>, AbortHandle);

/// The task would wait for the replies of a server that has hung.
impl Drop for Line {
    fn drop(&mut self) {
        self.1.abort();
    }
}

impl Worker {
    pub(super) async fn start(connect: Box<Connect>) -> Result<Self, StoreError> {
        let mut worker = Self { connect, line: None, witness: Witness::default() };
        // A store that has lost keys still connects, or nobody could accept the loss.
        match worker.swap_all(&[], false).await {
            Err(error) if !error.is_loss() => Err(error),
            _ => Ok(worker),
        }
    }

    pub(super) async fn serve(mut self, mut inbox: Inbox) {
        while let Some(job) = inbox.next().await {
            match job {
                Job::Swaps(swaps, answers) => deliver(answers, self.swap_all(&swaps, false).await),
                Job::Held(answer) => _ = answer.send(self.ask(statements::held).await),
                Job::List(after, answer) => {
                    let page = self.ask(|client| statements::list(client, after)).await;
                    _ = answer.send(page.map(Some));
                }
                Job::AcceptLoss(answer) => {
                    _ = answer.send(self.swap_all(&[], true).await.map(drop))
                }
            }
        }
    }

    async fn swap_all(
        &mut self,
        swaps: &[Swap],
        accept_loss: bool,
    ) -> Result<Vec<Result<Swapped, StoreError>>, StoreError> {
        let seen = self.witness.expects();
        match self.ask(|client| statements::swap_all(client, swaps, seen, accept_loss)).await? {
            Batch::Lost(how) => Err(StoreError::lost(how)),
            Batch::Made(mark, results) => {
                self.witness.saw(mark);
                Ok(results)
            }
        }
    }

    async fn ask<T, F: Future<Output = Result<T, Error>>>(
        &mut self,
        statement: impl FnOnce(Arc<Client>) -> F,
    ) -> Result<T, StoreError> {
        let late = |_| StoreError::new(format!("Postgres: no answer within {PATIENCE:?}"));
        let line = match self.line.take().filter(|line| !line.0.is_closed()) {
            Some(line) => line,
            None => timeout(PATIENCE, open(&self.connect)).await.map_err(late)??,
        };
        let reply = timeout(PATIENCE, statement(line.0.clone())).await;
        let reply = reply.map_err(late)?.map_err(failed)?;
        self.line = Some(line);
        Ok(reply)
    }
}

async fn open(connect: &Connect) -> Result<Line, StoreError> {
    let (client, task) = connect().await.map_err(failed)?;
    let line = Line(Arc::new(client), task);
    statements::set_up(&line.0).await?;
    Ok(line)
}
