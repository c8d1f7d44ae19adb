//! Which PeerID each node of a home has.
//!
//! A bootstrap node and a data node may share a home, and cannot share a PeerID. The first to run
//! takes the home's own, and the other takes one that follows from it. That is written down once,
//! so each keeps its PeerID in whatever order they start from then on.

use std::io::ErrorKind;

use libp2p::PeerId;

use super::disk::OnDisk;
use super::home::Home;
use super::identity::Identity;
use crate::base::error::{Error, Result};
use crate::base::util::{create_file, read_limited};

const FILE: &str = "identity.role";
const FORMAT: &str = "liop-role-1";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Bootstrap,
    Data,
}

impl Home {
    /// The identity of this home's node in `role`. `served_as` is the PeerID under which its data
    /// node last served, which is what agents know it by.
    pub fn identity_as(&self, role: Role, served_as: Option<PeerId>) -> Result<Identity> {
        let own = self.identity()?;
        let first = match served_as {
            Some(peer) if peer == own.peer_id() => Role::Data,
            Some(peer) if peer == Role::Data.stand_in(&own).peer_id() => Role::Bootstrap,
            _ => self.first_role()?.unwrap_or(role),
        };
        let first = match self.write_first_role(first) {
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists && served_as.is_none() => {
                self.first_role()?.unwrap_or(first)
            }
            Err(cause) if cause.kind() == ErrorKind::AlreadyExists => first,
            // A bootstrap node can run from a read-only home, where no data node can.
            Err(_) if role == Role::Bootstrap => first,
            written => written.map(|()| first).on_disk("write", &self.path(FILE))?,
        };
        Ok(if role == first {
            own
        } else {
            role.stand_in(&own)
        })
    }

    /// The identity under which this home's data node has served as `peer`.
    pub fn identity_of(&self, peer: PeerId) -> Result<Identity> {
        let own = self.identity()?;
        let stand_in = Role::Data.stand_in(&own);
        Ok(if peer == stand_in.peer_id() {
            stand_in
        } else {
            own
        })
    }

    fn first_role(&self) -> Result<Option<Role>> {
        let path = self.path(FILE);
        let bytes = match read_limited(&path, 64) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.on_disk("read", &path)?,
        };
        let roles = [Role::Bootstrap, Role::Data];
        match roles
            .into_iter()
            .find(|role| role.line().as_bytes() == bytes)
        {
            Some(role) => Ok(Some(role)),
            None => Err(Error::local(format!(
                "{} is damaged. It must hold the line `{FORMAT} data` or `{FORMAT} bootstrap`, \
                 for the node that has the PeerID that `liop id` prints",
                path.display()
            ))),
        }
    }

    fn write_first_role(&self, role: Role) -> std::io::Result<()> {
        if self.path(FILE).exists() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        create_file(&self.path(FILE), role.line().as_bytes())
    }
}

impl Role {
    fn stand_in(self, own: &Identity) -> Identity {
        own.stand_in(match self {
            Self::Bootstrap => "bootstrap",
            Self::Data => "node",
        })
    }

    fn line(self) -> String {
        match self {
            Self::Bootstrap => format!("{FORMAT} bootstrap\n"),
            Self::Data => format!("{FORMAT} data\n"),
        }
    }
}
