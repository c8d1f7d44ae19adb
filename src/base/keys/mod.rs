//! Identities and secrets, and the home that holds them.

#[cfg(feature = "node")]
mod custody;
mod disk;
mod home;
mod identity;
#[cfg(feature = "node")]
mod roles;
mod secret;
mod signing;

#[cfg(feature = "node")]
pub use custody::{HomeLock, make_folder, sync_folder};
pub use disk::OnDisk;
#[cfg(feature = "node")]
pub use home::Stored;
pub use home::{Home, StateFile};
pub use identity::{Identity, parse_peer};
#[cfg(feature = "node")]
pub use roles::Role;
pub use secret::Secret;
pub use signing::{Purpose, Signed, verify_audit};
