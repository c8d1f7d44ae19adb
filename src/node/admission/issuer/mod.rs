//! OAuth 2.1 identities: access tokens, as JWTs, from issuers that the steward trusts.
//!
//! Tokens are checked as RFC 9068 and RFC 8725 say.

mod check;
mod keys;
mod provider;
#[cfg(test)]
mod tests;

pub use check::{Issuer, IssuerSettings};
