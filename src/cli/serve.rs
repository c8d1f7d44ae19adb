//! `liop serve` and `liop bootstrap`.

use std::path::PathBuf;

use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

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
    config.allow = serve.allow;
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
    let node = Node::start(shell.home()?, config).await?;
    let catch = |kind| signal(kind).context("cannot catch signals");
    let (mut terminate, mut interrupt) = (
        catch(SignalKind::terminate())?,
        catch(SignalKind::interrupt())?,
    );
    let mut hangup = catch(SignalKind::hangup())?;
    let mut ready = json!({ "peer_id": node.peer_id(), "addresses": node.addresses() });
    node.metrics_address()
        .into_iter()
        .for_each(|address| ready["metrics"] = format!("http://{address}/metrics").into());
    shell.print(&ready, || greeting(&node, &names))?;
    let mut told_to_stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let reloads = async {
        while hangup.recv().await.is_some() {
            match node.reload().await {
                Ok(()) => tracing::info!("reloaded"),
                // The reason may quote a cell, and the log holds none.
                Err(_) => tracing::error!(
                    "the reload failed, and the node serves what it had; `liop reload` says why"
                ),
            }
        }
    };
    tokio::select! {
        () = told_to_stop() => {}
        () = reloads => {}
        () = node.broken() => return Err(Error::local("the network stack has failed; start the node again")),
    }
    tracing::info!("stopping once the runs in hand are answered; a second signal stops at once");
    tokio::select! {
        () = told_to_stop() => {}
        () = node.stop() => {}
    }
    Ok(())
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
            "The bootstrap node listens on\n{listening}\nServe a table through it, and find it:\n  liop serve FILE --allow PEERID --bootstrap {address}\n  liop discover --bootstrap {address}"
        );
    }
    let command = |name: &String| {
        let word = shell_word(name);
        format!(
            "  liop describe {word} --peer {address}\n  liop run {word} FILE --peer {address}\n"
        )
    };
    format!(
        "The node listens on\n{listening}\nAn agent reaches it with:\n{}",
        names.iter().map(command).collect::<String>()
    )
}
