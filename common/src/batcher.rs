//! Serves many requests with one call to a store.
//!
//! A batch is whatever arrived while the last one was being served. There is no timer, so a lone
//! request waits for nothing.

use tokio::sync::{mpsc, oneshot};

use crate::error::{Code, Error, Refusal, Result};

pub type Reply<A> = oneshot::Sender<Result<A>>;

/// The callers' end. The work happens in another task, so a caller that goes away interrupts nothing.
pub struct Batcher<Q, A>(mpsc::Sender<(Q, Reply<A>)>);

/// The end that serves.
pub struct Batches<Q, A> {
    queue: mpsc::Receiver<(Q, Reply<A>)>,
    max_size: usize,
}

pub fn channel<Q, A>(max_size: usize, max_queued: usize) -> (Batcher<Q, A>, Batches<Q, A>) {
    let (sender, queue) = mpsc::channel(max_queued);
    (Batcher(sender), Batches { queue, max_size })
}

/// The pause varies, so that a crowd that was refused together does not come back together.
pub fn overloaded() -> Refusal {
    let refusal = Code::Unavailable.because("too many requests are waiting; nothing was done");
    Refusal { retry_after_seconds: Some(rand::random_range(1..=3)), ..refusal }
}

impl<Q, A> Clone for Batcher<Q, A> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Q, A> Batcher<Q, A> {
    pub async fn ask(&self, question: Q) -> Result<A> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send((question, reply)).map_err(|_| overloaded())?;
        answer.await.unwrap_or_else(|_| Err(Code::OutcomeUnknown.because("the service is stopping").into()))
    }
}

impl<Q, A> Batches<Q, A> {
    /// The next batch, without the requests whose callers have left. `None` once all callers are gone.
    pub async fn next(&mut self) -> Option<(Vec<Q>, Vec<Reply<A>>)> {
        let mut batch = Vec::new();
        while batch.is_empty() {
            if self.queue.recv_many(&mut batch, self.max_size).await == 0 {
                return None;
            }
            batch.retain(|(_, reply)| !reply.is_closed());
        }
        Some(batch.into_iter().unzip())
    }
}

pub fn fail<A>(replies: Vec<Reply<A>>, error: &Error) {
    replies.into_iter().for_each(|reply| drop(reply.send(Err(error.clone()))));
}
