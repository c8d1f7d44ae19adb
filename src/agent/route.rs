//! Where an agent's home is and where it looks: at the addresses that it is given, or else at those
//! that its home remembers.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use libp2p::{Multiaddr, PeerId};
use serde::{Deserialize, Serialize};

use super::handle::Agent;
use crate::base::error::{Context, Error, Parameter, Result};
use crate::base::tls::TlsFiles;
use crate::base::util::{read_limited, replace_file};

const FILE: &str = "defaults.toml";
const VERSION: u32 = 1;
const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Of the file that remembers it. One that was written by hand may lack it.
    pub version: Option<u32>,
    pub bootstrap: Vec<Multiaddr>,
    pub peer: Vec<Multiaddr>,
    pub token: BTreeMap<PeerId, PathBuf>,
    pub tls: TlsFiles,
}

/// `$LIOP_HOME`, or else a folder in the platform's data folder.
pub fn default_home() -> Result<PathBuf> {
    let named = std::env::var_os("LIOP_HOME").filter(|name| !name.is_empty());
    let home = named.map(PathBuf::from);
    home.or_else(|| Some(dirs::data_dir()?.join("liop")))
        .ok_or_else(|| {
            Error::local("this user has no data folder; name a home")
                .hint_value(Parameter::Home, "DIR")
        })
}

pub fn parse_address(text: &str) -> Result<Multiaddr, &'static str> {
    let parsed = text
        .trim()
        .parse()
        .ok()
        .filter(|address: &Multiaddr| !address.is_empty());
    parsed.ok_or("an address looks like /ip4/127.0.0.1/tcp/4001/p2p/PEERID")
}

impl Route {
    /// The agent of `home`, on this route. With `remember`, later ones that name no address take it
    /// too.
    pub fn agent(self, home: &Path, remember: bool) -> Result<Agent> {
        let mut agent = Agent::open(home)?;
        let route = self.absolute().settled(&home.join(FILE), remember)?;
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

    /// This route, or if it has no address, this over what the file at `path` remembers.
    fn settled(mut self, path: &Path, remember: bool) -> Result<Self> {
        if !self.bootstrap.is_empty() || !self.peer.is_empty() {
            if remember {
                self.version = Some(VERSION);
                self.save(path)?;
            }
            return Ok(self);
        }
        if remember {
            return Err(Error::usage("there is no address to remember; give one")
                .hint_value(Parameter::Bootstrap, "ADDR")
                .hint_value(Parameter::Peer, "ADDR"));
        }
        let mut kept = Self::load(path)?;
        kept.token.extend(self.token);
        kept.tls = self.tls.or(kept.tls);
        Ok(kept)
    }

    /// Its paths then hold from any folder.
    fn absolute(mut self) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        for file in self.token.values_mut() {
            *file = here.join(&file);
        }
        self.tls = self.tls.under(&here);
        self
    }

    fn load(path: &Path) -> Result<Self> {
        let bytes = match read_limited(path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.context(path.display())?,
        };
        let kept: Self = toml::from_slice(&bytes).context(path.display())?;
        if kept.version > Some(VERSION) {
            return Err(Error::local(format!(
                "{} is from a later release; have this one remember the addresses anew",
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
