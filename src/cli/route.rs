//! From the flags that say where to look to an agent, and to a dataset's sites.

use super::args::{Route, Target};
use super::shell::{Shell, tell};
use crate::agent::{self, Agent, Sites};
use crate::base::error::Result;

impl Route {
    pub fn agent(&self, shell: &Shell) -> Result<Agent> {
        let route = agent::Route {
            version: None,
            bootstrap: self.bootstrap.clone(),
            peer: self.peer.clone(),
            token: self.token.iter().cloned().collect(),
            tls: self.tls.files(None),
        };
        route.agent(&shell.home()?, self.remember)
    }
}

impl Target {
    pub async fn find(&self, agent: &Agent, every: bool) -> Result<Sites> {
        let name = &self.dataset;
        let sites = agent.find_named(name, &self.site, every).await?;
        for peer in sites.newcomers() {
            tell(&format!(
                "warning: a newcomer announces `{name}`, and is left out. If you know it, run: \
                 liop trust {name} {peer}"
            ));
        }
        Ok(sites)
    }
}
