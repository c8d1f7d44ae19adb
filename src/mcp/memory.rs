//! What the bridge keeps: receipts on disk, and recent replies, so that a request sent again is not charged again.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use serde::Serialize;
use serde_json::Value;

use crate::base::error::{Code, Context, Error, Result};
use crate::base::keys::Home;
use crate::base::util::{json_text, lock, replace_file, sha256_hex};
use crate::protocol::receipt::AnyReceipt;

const ID_CHARS: usize = 16;
const REMEMBER_FOR: Duration = Duration::from_secs(600);
const MAX_REMEMBERED: usize = 256;

type Reply = Shared<BoxFuture<'static, Result<Value>>>;

#[derive(Clone)]
pub struct Receipts(Home);

#[derive(Default)]
pub struct Recent {
    replies: Mutex<Lately<Reply>>,
    ids: Mutex<Lately<[u8; 16]>>,
}

struct Lately<T>(VecDeque<(String, Instant, T)>);

impl Receipts {
    pub fn open(home: &Path) -> Result<Self> {
        Home::open(&home.join("receipts")).map(Self)
    }

    /// Saves a receipt, and gives its id.
    pub fn keep(&self, receipt: &impl Serialize) -> Result<String> {
        let text = json_text(receipt);
        let id = sha256_hex(&text)[..ID_CHARS].to_owned();
        replace_file(&self.0.path(&format!("{id}.json")), text.as_bytes())
            .context("cannot keep the receipt")?;
        Ok(id)
    }

    pub fn load(&self, id: &str) -> Result<AnyReceipt> {
        let path = self.0.path(&format!("{id}.json"));
        if id.len() != ID_CHARS
            || !id.bytes().all(|byte| byte.is_ascii_hexdigit())
            || !path.exists()
        {
            return Err(Error::new(
                Code::NotFound,
                "no receipt has that id; pass the `receipt_id` of an earlier result",
            ));
        }
        AnyReceipt::load(&path)
    }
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
        let start = || {
            // It is a task of its own, so that it goes on when its client gives up.
            let task = tokio::spawn(work);
            let reply = async { task.await.context("the query broke off")? }
                .boxed()
                .shared();
            tokio::spawn(reply.clone());
            reply
        };
        let (reply, repeated) = {
            let mut replies = lock(&self.replies);
            replies
                .0
                .retain(|(.., reply)| reply.peek().is_none_or(was_charged));
            replies.get_or_make(key, start)
        };
        let outcome = reply.await;
        // A node's passing fault, or a fit that it has forgotten, would be told again under the same id.
        if outcome
            .as_ref()
            .is_err_and(|error| matches!(error.code(), Code::Unavailable | Code::InvalidLogic))
        {
            lock(&self.ids).0.retain(|(known, ..)| known != asked);
        }
        let mut result = outcome?;
        if repeated {
            result["repeated"] =
                "This request was answered in the last ten minutes. That answer is given again, free.".into();
        }
        Ok(result)
    }

    /// The id under which `key` goes to nodes. One that has answered it, unheard or for a pool that failed, charges no more.
    pub fn request_id(&self, key: String) -> [u8; 16] {
        lock(&self.ids).get_or_make(key, rand::random).0
    }
}

impl<T: Clone> Lately<T> {
    /// The value under `key`, and whether it was there before.
    fn get_or_make(&mut self, key: String, make: impl FnOnce() -> T) -> (T, bool) {
        self.0
            .retain(|(_, start, _)| start.elapsed() < REMEMBER_FOR);
        if let Some((.., value)) = self.0.iter().find(|(known, ..)| *known == key) {
            return (value.clone(), true);
        }
        if self.0.len() == MAX_REMEMBERED {
            self.0.pop_front();
        }
        let value = make();
        self.0.push_back((key, Instant::now(), value.clone()));
        (value, false)
    }
}

impl<T> Default for Lately<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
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
