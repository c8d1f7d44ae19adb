//! `liop demo --keep`: says how to reach the demo's mesh, and keeps it running.

use std::path::Path;

use libp2p::Multiaddr;
use serde_json::{Value, json};

use super::serve::StopSignals;
use super::shell::{Shell, shell_word};
use crate::agent::Route;
use crate::base::error::Result;

/// The folder of the demo's agent. The user's own home never comes to trust the demo's sites.
pub const ANALYST: &str = "analyst";

const COMMANDS: &str = "  liop discover
  liop describe trial --site north
  liop run trial -e 'select arm, count(*) as n, avg(died) as died from trial group by arm' --all
  liop table1 trial --by arm --columns age,sex,stage --all
  liop fit trial 'Surv(days, died) ~ arm + age + stage' --all
  liop survival trial 'Surv(days, died) ~ arm' --at 365,730 --all";

/// `story` is the JSON of what the demo has shown.
pub async fn keep(shell: &Shell, folder: &Path, entry: &Multiaddr, mut story: Value) -> Result<()> {
    let mut stop = StopSignals::catch()?;
    let home = folder.join(ANALYST);
    let route = Route {
        bootstrap: vec![entry.clone()],
        ..Route::default()
    };
    route.agent(&home, true)?;
    story["bootstrap"] = json!(entry);
    story["home"] = json!(home.to_string_lossy());
    story["folder"] = json!(folder.to_string_lossy());
    shell.print(&story, || {
        format!(
            "\nThe mesh keeps running until you press Ctrl-C, which also deletes its files.\n\
             In another terminal, become its analyst:\n\n  export LIOP_HOME={}\n{COMMANDS}\n\n\
             To be the steward of one site:\n\n  liop approve --home {}",
            shell_word(&home.to_string_lossy()),
            shell_word(&folder.join("north").to_string_lossy()),
        )
    })?;
    stop.next().await;
    Ok(())
}
