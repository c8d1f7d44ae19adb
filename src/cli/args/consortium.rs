//! The arguments of `liop consortium`.

use clap::Subcommand;
use libp2p::PeerId;

use super::asking::Route;
use crate::base::keys::parse_peer;

#[derive(Subcommand)]
pub enum ConsortiumCommand {
    /// Print the lines that every steward adds to the dataset's config
    New {
        /// Each site's name, and the PeerID that `liop id` prints in its node's home
        #[arg(value_name = "NAME=PEERID", required = true, value_parser = site)]
        sites: Vec<(String, PeerId)>,
        /// Consent to answers that show a site's own figures, such as a model with a `site` term
        #[arg(long)]
        site_figures: bool,
    },
    /// Check that every site is in reach, and that all agree
    Check {
        /// The dataset's name
        dataset: String,
        #[command(flatten)]
        route: Route,
    },
}

fn site(text: &str) -> Result<(String, PeerId), String> {
    let (name, node) = text.rsplit_once('=').ok_or("write it as NAME=PEERID")?;
    let node = parse_peer(node).map_err(|error| error.to_string())?;
    Ok((name.into(), node))
}
