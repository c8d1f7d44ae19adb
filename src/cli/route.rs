//! Where an agent looks: the addresses on the command line, or else those that its home
//! remembers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

use super::args::{Route, Target};
use super::shell::{Shell, tell};
use crate::agent::{Agent, Sites};
use crate::base::error::{Context, Error, Result};
use crate::base::keys::parse_peer;
use crate::base::tls::TlsFiles;
use crate::base::util::{read_limited, replace_file};

const FILE: &str = "defaults.toml";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;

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
        let home = shell.home()?;
        let mut agent = Agent::open(&home)?;
        let route = self.settled(&home.join(FILE))?;
        agent.tls = route.tls.load()?;
        for (node, file) in route.token {
            agent = agent.token(node, file);
        }
        for address in route.bootstrap {
            agent = agent.bootstrap(address);
        }
        for address in route.peer {
            agent = agent.peer(address);
        }
        Ok(agent)
    }

    /// The flags, or if they give no address, the flags over what the file at `path` remembers.
    fn settled(&self, path: &Path) -> Result<Defaults> {
        let given = self.given();
        if !given.bootstrap.is_empty() || !given.peer.is_empty() {
            if self.remember {
                given.save(path)?;
            }
            return Ok(given);
        }
        if self.remember {
            return Err(Error::usage(
                "--remember needs a --bootstrap or --peer address to keep",
            ));
        }
        let mut kept = Defaults::load(path)?;
        kept.token.extend(given.token);
        kept.tls = given.tls.or(kept.tls);
        Ok(kept)
    }

    /// Paths are made absolute, so that they hold from any folder once they are remembered.
    fn given(&self) -> Defaults {
        let here = std::env::current_dir().unwrap_or_default();
        let token = self.token.iter();
        Defaults {
            version: Some(VERSION),
            bootstrap: self.bootstrap.clone(),
            peer: self.peer.clone(),
            token: token.map(|(node, file)| (*node, here.join(file))).collect(),
            tls: self.tls.files(None).under(&here),
        }
    }
}

impl Defaults {
    fn load(path: &Path) -> Result<Self> {
        let bytes = match read_limited(path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.context(path.display())?,
        };
        let kept: Self = toml::from_slice(&bytes).context(path.display())?;
        if kept.version > Some(VERSION) {
            return Err(Error::local(format!(
                "{} is from a later release; write it anew with --remember",
                path.display()
            )));
        }
        Ok(kept)
    }

    fn save(&self, path: &Path) -> Result<()> {
        let text = toml::to_string(self).context("cannot write the addresses")?;
        replace_file(path, text.as_bytes()).context(format_args!("cannot write {}", path.display()))
    }
}

impl Target {
    pub async fn find(&self, agent: &Agent, every: bool) -> Result<Sites> {
        let name = &self.dataset;
        let sites = match self.site.iter().map(|site| parse_peer(site)).collect() {
            Ok::<Vec<_>, _>(peers) => agent.find_sites(name, &peers, every).await?,
            Err(_) => agent
                .find_sites(name, &[], false)
                .await?
                .among(&self.site)?,
        };
        for peer in sites.newcomers() {
            tell(&format!(
                "warning: a newcomer announces `{name}`, and is left out. If you know it, run: \
                 liop trust {name} {peer}"
            ));
        }
        Ok(sites)
    }
}
