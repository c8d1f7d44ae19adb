//! Kademlia queries that someone waits for. One that stalls on dead peers ends with what the live
//! ones said.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use libp2p::core::Endpoint;
use libp2p::kad::store::MemoryStore;
use libp2p::kad::{self, GetProvidersOk, QueryId, QueryResult, QueryStats};
use libp2p::swarm::{ConnectionId, NetworkBehaviour};

use super::command::{Answer, Failure};
use super::found::Found;

/// How long a look-up waits for the next answer, at the least, with and without the providers in
/// hand.
const PATIENCE_WITH: Duration = Duration::from_millis(400);
const PATIENCE_WITHOUT: Duration = Duration::from_secs(3);

type Kademlia = kad::Behaviour<MemoryStore>;

#[derive(Default)]
pub struct Lookups(HashMap<QueryId, Lookup>);

struct Lookup {
    found: Found,
    answer: Answer<Found>,
    start: Instant,
    /// How long the first answer took, and when the latest came.
    first: Option<Duration>,
    latest: Instant,
    answers: u32,
}

impl Lookups {
    pub fn add(&mut self, id: QueryId, answer: Answer<Found>) {
        let now = Instant::now();
        self.0.insert(
            id,
            Lookup {
                found: Found::default(),
                answer,
                start: now,
                first: None,
                latest: now,
                answers: 0,
            },
        );
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn progress(
        &mut self,
        kad: &mut Kademlia,
        id: QueryId,
        result: &QueryResult,
        last: bool,
        stats: &QueryStats,
    ) {
        let Some(lookup) = self.0.get_mut(&id) else {
            return;
        };
        lookup.hear(stats.num_successes());
        if let QueryResult::GetProviders(Ok(GetProvidersOk::FoundProviders { providers, .. })) =
            result
        {
            lookup.found.partial |= providers.len() >= kad::K_VALUE.get();
            for &peer in providers {
                // Kademlia forgets a provider's addresses when the look-up ends, and only tells
                // them to a dial.
                let told = kad.handle_pending_outbound_connection(
                    ConnectionId::new_unchecked(0),
                    Some(peer),
                    &[],
                    Endpoint::Dialer,
                );
                lookup.found.add(peer, told.into_iter().flatten());
            }
        }
        if last && let Some(Lookup { found, answer, .. }) = self.0.remove(&id) {
            tracing::debug!(sites = found.providers.len(), ?stats, "a look-up ended");
            let heard =
                stats.num_successes() > 0 || matches!(result, QueryResult::StartProviding(_));
            let found = Found {
                messages: stats.num_requests(),
                ..found
            };
            _ = answer.send(if heard {
                Ok(found)
            } else {
                Err(Failure::other("no node of the mesh answered"))
            });
        }
    }

    pub fn end_stalled(&mut self, kad: &mut Kademlia) {
        for (id, lookup) in &mut self.0 {
            let Some(mut query) = kad.query_mut(id) else {
                continue;
            };
            lookup.hear(query.stats().num_successes());
            // On a small mesh every node holds every record. On a large one the first to answer
            // may hold only some.
            let holders = kad::K_VALUE.get() as u32;
            let whole = lookup.answers >= holders / 2 || query.stats().num_requests() <= holders;
            let least = if whole && !lookup.found.providers.is_empty() {
                PATIENCE_WITH
            } else {
                PATIENCE_WITHOUT
            };
            // The first answer shows how slow the network is. Reaching a new peer takes some more
            // round trips.
            if lookup
                .first
                .is_some_and(|first| lookup.latest.elapsed() > least.max(first * 6))
            {
                lookup.latest = Instant::now();
                query.finish();
            }
        }
    }
}

impl Lookup {
    fn hear(&mut self, answers: u32) {
        if self.answers != answers {
            self.answers = answers;
            self.latest = Instant::now();
            self.first.get_or_insert(self.start.elapsed());
        }
    }
}
