//! `liop serve` and `liop bootstrap`.

use std::path::PathBuf;

use serde_json::json;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::args::{Network, Serve};
use super::hints::with_reading_flags;
use super::{Shell, shell_word};
use crate::base::error::{Context, Error, Result};
use crate::node::Node;
use crate::node::config::{Config, DatasetSettings};

pub async fn bootstrap(shell: &Shell, config: Option<PathBuf>, network: Network) -> Result<()> {
    let config = config.map(Config::load).transpose()?.unwrap_or_default();
    if !config.datasets.is_empty() {
        return Err(Error::local(
            "the config has a [[dataset]]; run it with `liop serve`",
        ));
    }
    stay(shell, config, network).await
}

pub async fn serve(shell: &Shell, serve: Serve) -> Result<()> {
    let mut config = serve
        .config
        .as_ref()
        .map(Config::load)
        .transpose()?
        .unwrap_or_default();
    if let Some(file) = serve.file {
        let stem = file
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned();
        let dataset = DatasetSettings {
            name: serve.name.unwrap_or(stem),
            path: file,
            ..DatasetSettings::default()
        };
        config.datasets.push(serve.reading.apply(dataset));
    }
    if config.datasets.is_empty() {
        return Err(Error::local(
            "the config has no [[dataset]]; add one with a `name` and a `path`",
        ));
    }
    if serve.trusted {
        config.trusted = serve.allow;
    } else {
        config.allow = serve.allow;
    }
    config.node.site = serve.site.or(config.node.site);
    config.node.development |= serve.dev;
    stay(shell, config, serve.network).await.map_err(|error| {
        if serve.config.is_some() {
            error
        } else {
            with_reading_flags(error)
        }
    })
}

/// Runs a node until it is told to stop.
async fn stay(shell: &Shell, mut config: Config, network: Network) -> Result<()> {
    if !network.listen.is_empty() {
        config.node.listen = network.listen;
    }
    config.node.tls = network.tls.files(network.tls_client_ca).or(config.node.tls);
    config.node.bootstrap.extend(network.bootstrap);
    config
        .node
        .external_address
        .extend(network.external_address);
    config.node.relay &= !network.no_relay;
    config.node.metrics = network.metrics.or(config.node.metrics);
    let names: Vec<_> = config
        .datasets
        .iter()
        .map(|dataset| dataset.name.clone())
        .collect();
    // Caught before the load, so that one that comes meanwhile is a reload after it.
    let hangup = catch(SignalKind::hangup())?;
    let node = Node::start(shell.home()?, config).await?;
    let mut stop = StopSignals::catch()?;
    let mut ready = json!({ "peer_id": node.peer_id(), "addresses": node.addresses() });
    if let Some(address) = node.metrics_address() {
        ready["metrics"] = format!("http://{address}/metrics").into();
    }
    shell.print(&ready, || greeting(&node, &names))?;
    tokio::select! {
        () = stop.next() => {}
        () = reload_on(hangup, &node) => {}
        () = node.broken() => {
            return Err(Error::local("the network stack has failed; start the node again"));
        }
    }
    tracing::info!("stopping once the runs in hand are answered; a second signal stops at once");
    tokio::select! {
        () = stop.next() => {}
        () = node.stop() => {}
    }
    Ok(())
}

pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Ok(Self {
            terminate: catch(SignalKind::terminate())?,
            interrupt: catch(SignalKind::interrupt())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}

fn catch(kind: SignalKind) -> Result<Signal> {
    signal(kind).context("cannot catch signals")
}

async fn reload_on(mut hangup: Signal, node: &Node) {
    while hangup.recv().await.is_some() {
        match node.reload().await {
            Ok(()) => tracing::info!("reloaded"),
            // The reason may quote a cell, and the log holds none.
            Err(_) => tracing::error!(
                "the reload failed, and the node serves what it had; `liop status` says why"
            ),
        }
    }
}

fn greeting(node: &Node, names: &[String]) -> String {
    let address = &node.addresses()[0];
    let listening: String = node
        .addresses()
        .iter()
        .map(|address| format!("  {address}\n"))
        .collect();
    if names.is_empty() {
        return format!(
            "The bootstrap node listens on\n{listening}\n\
             Serve a table through it, and find it:\n  \
             liop serve FILE --allow PEERID --bootstrap {address}\n  \
             liop discover --bootstrap {address}"
        );
    }
    let mut text = format!("The node listens on\n{listening}\nAn agent reaches it with:\n");
    for name in names {
        let word = shell_word(name);
        text += &format!("  liop describe {word} --peer {address}\n");
        text += &format!("  liop run {word} FILE --peer {address}\n");
    }
    text
}
