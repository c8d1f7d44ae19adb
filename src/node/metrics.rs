//! Prometheus metrics and a health check. They say nothing of any row or any agent.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::steward::Health;
use crate::base::error::{Context, Result, blocking};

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
        if let Some(taken) = taken {
            self.seconds.observe(taken.as_secs_f64());
        }
    }

    /// Opens the port, and gives its address and the task that serves it.
    pub async fn listen<F>(
        self,
        address: SocketAddr,
        health: F,
    ) -> Result<(SocketAddr, impl Future<Output = ()>)>
    where
        F: Fn() -> Health + Clone + Send + Sync + 'static,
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
        let router = axum::Router::new()
            .route("/metrics", get(async move || metrics_page(&registry)))
            .route("/health", get(async move || health_page(health).await));
        let listener = TcpListener::bind(address)
            .await
            .context(format_args!("cannot serve metrics on {address}"))?;
        let address = listener.local_addr().context("cannot tell the port")?;
        Ok((address, async { _ = axum::serve(listener, router).await }))
    }
}

fn metrics_page(registry: &Registry) -> impl IntoResponse + use<> {
    let mut text = String::new();
    _ = encode(&mut text, registry);
    ([(header::CONTENT_TYPE, OPEN_METRICS)], text)
}

async fn health_page(health: impl FnOnce() -> Health + Send + 'static) -> (StatusCode, String) {
    // It asks the disk, which may be slow.
    let health = blocking(|| Ok(health())).await.unwrap_or_default();
    let (status, verdict) = if health.answering {
        (StatusCode::OK, "ok")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not answering")
    };
    let mut lines = vec![verdict.to_owned()];
    lines.extend(health.sentences());
    (status, lines.join("\n") + "\n")
}
