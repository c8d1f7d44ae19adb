//! Where an agent looks: the addresses on the command line, or else those that its home remembers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

use super::args::{Route, Target};
use super::{Shell, tell};
use crate::agent::{Agent, Sites};
use crate::base::error::{Context, Error, Result};
use crate::base::tls::TlsFiles;
use crate::base::util::{read_limited, replace_file};

const FILE: &str = "defaults.toml";
const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    /// A file that was written by hand may lack it.
    version: Option<u32>,
    bootstrap: Vec<Multiaddr>,
    peer: Vec<Multiaddr>,
    token: BTreeMap<PeerId, PathBuf>,
    tls: TlsFiles,
}

impl Route {
    pub fn agent(&self, shell: &Shell) -> Result<Agent> {
        let (mut agent, path) = (Agent::open(shell.home()?)?, shell.home()?.join(FILE));
        let here = std::env::current_dir().unwrap_or_default();
        let mut route = Defaults {
            version: Some(VERSION),
            bootstrap: self.bootstrap.clone(),
            peer: self.peer.clone(),
            token: self
                .token
                .iter()
                .map(|(node, file)| (*node, here.join(file)))
                .collect(),
            tls: self.tls.files(None).under(&here),
        };
        let given = !(route.bootstrap.is_empty() && route.peer.is_empty());
        match (given, self.remember) {
            (true, true) => {
                let text = toml::to_string(&route).context("cannot write the addresses")?;
                replace_file(&path, text.as_bytes())
                    .context(format_args!("cannot write {}", path.display()))?;
            }
            (true, false) => {}
            (false, true) => {
                return Err(Error::usage(
                    "--remember needs a --bootstrap or --peer address to keep",
                ));
            }
            (false, false) => match read_limited(&path, 1 << 20) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => {
                    let kept: Defaults =
                        toml::from_slice(&read.context(path.display())?).context(path.display())?;
                    if kept.version > Some(VERSION) {
                        return Err(Error::local(format!(
                            "{} is from a later release; write it anew with --remember",
                            path.display()
                        )));
                    }
                    route = Defaults {
                        token: kept.token.into_iter().chain(route.token).collect(),
                        tls: route.tls.or(kept.tls),
                        ..kept
                    };
                }
            },
        }
        agent.tls = route.tls.load()?;
        let agent = route
            .token
            .into_iter()
            .fold(agent, |agent, (node, file)| agent.token(node, file));
        Ok(route.peer.into_iter().fold(
            route.bootstrap.into_iter().fold(agent, Agent::bootstrap),
            Agent::peer,
        ))
    }
}

impl Target {
    pub async fn find(&self, agent: &Agent, every: bool) -> Result<Sites> {
        let (name, sites) = (
            &self.dataset,
            agent.find_sites(&self.dataset, &self.site, every).await?,
        );
        for peer in sites.newcomers() {
            tell(&format!(
                "warning: a newcomer announces `{name}`, and is left out. If you know it, run: liop trust {name} {peer}"
            ));
        }
        Ok(sites)
    }
}
