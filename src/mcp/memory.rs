//! The bridge's recent replies, kept so that a request that is sent again is not charged again.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use serde_json::Value;

use crate::base::error::{Code, Context, Result};
use crate::base::util::lock;

const REMEMBER_FOR: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 256;

type Reply = Shared<BoxFuture<'static, Result<Value>>>;

#[derive(Default)]
pub struct Recent {
    replies: Mutex<Expiring<Reply>>,
    ids: Mutex<Expiring<[u8; 16]>>,
}

/// A bounded map whose entries expire, oldest first.
struct Expiring<T>(VecDeque<Entry<T>>);

struct Entry<T> {
    key: String,
    made: Instant,
    value: T,
}

impl Recent {
    /// The reply to the request `key`. `work` is done unless it is in hand, or was paid for lately.
    /// It goes to nodes under the [`request_id`](Self::request_id) of `asked`.
    pub async fn once(
        &self,
        key: String,
        asked: &str,
        work: impl Future<Output = Result<Value>> + Send + 'static,
    ) -> Result<Value> {
        let mut repeated = true;
        let reply = {
            let mut replies = lock(&self.replies);
            replies.retain(|entry| entry.value.peek().is_none_or(was_charged));
            replies.get_or_make(key, || {
                repeated = false;
                detached(work)
            })
        };
        let outcome = reply.await;
        // A node's passing fault, or a fit that it has forgotten, would be told again under the
        // same id.
        if let Err(error) = &outcome
            && matches!(error.code(), Code::Unavailable | Code::InvalidLogic)
        {
            lock(&self.ids).retain(|entry| entry.key != asked);
        }
        let mut result = outcome?;
        if repeated {
            result["repeated"] = "This request was answered in the last ten minutes. That answer \
                                  is given again, free."
                .into();
        }
        Ok(result)
    }

    /// The id under which `key` goes to nodes. One that has answered it, unheard or for a pool that
    /// failed, charges no more.
    pub fn request_id(&self, key: String) -> [u8; 16] {
        lock(&self.ids).get_or_make(key, rand::random)
    }
}

impl<T: Clone> Expiring<T> {
    fn get_or_make(&mut self, key: String, make: impl FnOnce() -> T) -> T {
        self.retain(|entry| entry.made.elapsed() < REMEMBER_FOR);
        if let Some(entry) = self.0.iter().find(|entry| entry.key == key) {
            return entry.value.clone();
        }
        if self.0.len() == MAX_REMEMBERED {
            self.0.pop_front();
        }
        let value = make();
        self.0.push_back(Entry {
            key,
            made: Instant::now(),
            value: value.clone(),
        });
        value
    }

    fn retain(&mut self, keep: impl FnMut(&Entry<T>) -> bool) {
        self.0.retain(keep);
    }
}

impl<T> Default for Expiring<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

/// Does `work` as a task of its own, so that it goes on when its client gives up.
fn detached(work: impl Future<Output = Result<Value>> + Send + 'static) -> Reply {
    let task = tokio::spawn(work);
    let reply = async { task.await.context("the query broke off")? };
    let reply = reply.boxed().shared();
    tokio::spawn(reply.clone());
    reply
}

fn was_charged(reply: &Result<Value>) -> bool {
    reply.as_ref().err().is_none_or(|error| {
        matches!(
            error.code(),
            Code::LogicFailed | Code::LimitExceeded | Code::EgressViolation
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::error::Error;

    #[tokio::test]
    async fn a_request_gets_a_new_id_only_after_a_fault_that_may_pass() {
        let recent = Recent::default();
        for (code, kept) in [(Code::Unreachable, true), (Code::Unavailable, false)] {
            let id = recent.request_id("asked".into());
            assert!(
                recent
                    .once(
                        "key".into(),
                        "asked",
                        async move { Err(Error::new(code, "")) }
                    )
                    .await
                    .is_err()
            );
            assert_eq!(recent.request_id("asked".into()) == id, kept);
        }
    }
}
