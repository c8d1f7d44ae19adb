//! Prometheus metrics and a health check. They count requests, and say nothing of any row or any agent.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::base::error::{Context, Result};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
pub struct Metrics {
    requests: Family<[(&'static str, String); 2], Counter>,
    seconds: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            seconds: Histogram::new(exponential_buckets(0.001, 4.0, 9)),
        }
    }
}

impl Metrics {
    /// `dataset` is one that the node serves, or empty, so no peer can add a label.
    pub fn count(&self, dataset: &str, outcome: &str, taken: Option<Duration>) {
        // The encoder writes a label as it is given.
        let dataset = dataset.replace(['\\', '"'], "_");
        self.requests
            .get_or_create(&[("dataset", dataset), ("outcome", outcome.into())])
            .inc();
        taken
            .into_iter()
            .for_each(|taken| self.seconds.observe(taken.as_secs_f64()));
    }

    /// Opens the port, and gives its address and the task that serves it.
    pub async fn listen<F>(
        self,
        address: SocketAddr,
        is_sound: F,
    ) -> Result<(SocketAddr, impl Future<Output = ()>)>
    where
        F: Fn() -> bool + Clone + Send + Sync + 'static,
    {
        let mut registry = Registry::with_prefix("liop");
        registry.register(
            "requests",
            "Requests, by dataset and outcome",
            self.requests,
        );
        registry.register(
            "request_seconds",
            "The time from a query to its outcome",
            self.seconds,
        );
        let registry = Arc::new(registry);
        let metrics = async move || {
            let mut text = String::new();
            _ = encode(&mut text, &registry);
            ([(header::CONTENT_TYPE, OPEN_METRICS)], text)
        };
        let health = async move || match is_sound() {
            true => (StatusCode::OK, "ok\n"),
            false => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the ledger or the audit log cannot be written\n",
            ),
        };
        let router = axum::Router::new()
            .route("/metrics", get(metrics))
            .route("/health", get(health));
        let listener = TcpListener::bind(address)
            .await
            .context(format_args!("cannot serve metrics on {address}"))?;
        let address = listener.local_addr().context("cannot tell the port")?;
        Ok((address, async { _ = axum::serve(listener, router).await }))
    }
}
