//! Sites that answer as one table, to an agent that is allowed and not trusted.

mod answers;
mod operation;
mod secrecy;

use serde_json::Value;

use crate::harness::*;

pub const NAMES: [&str; 4] = ["cleveland", "hungarian", "switzerland", "va"];

/// Running sites of the dataset `d`, and the node through which they are found.
pub struct Rig {
    pub world: World,
    pub bootstrap: Process,
    pub sites: Vec<Process>,
}

impl Rig {
    /// `rules` go into each dataset, and `terms` under its `[dataset.consortium]`.
    pub fn new(tables: &[String], rules: &str, terms: &str) -> Self {
        let world = World::new();
        let bootstrap = world.bootstrap();
        let mut list = world.consortium(&NAMES[..tables.len()]);
        if !terms.is_empty() {
            list = list.replace("site_figures = false", terms);
        }
        let rules = format!("{rules}\n{list}");
        let flags = ["--bootstrap", bootstrap.address()];
        let homes = NAMES.iter().zip(tables);
        let sites = homes.map(|(home, table)| world.guard(home, table, &rules, &flags));
        Self {
            sites: sites.collect(),
            world,
            bootstrap,
        }
    }

    /// A command on the dataset, with `--all --json`.
    pub fn ask(&self, command: &str, arguments: &[&str]) -> Output {
        let route = ["--all", "--json", "--bootstrap", self.bootstrap.address()];
        let all = [&[command, "d"], arguments, &route].concat();
        self.world.liop("agent", &all)
    }

    /// The plan with these steps.
    pub fn plan(&self, steps: &str) -> Output {
        self.ask("run", &["-e", &format!("return table.{steps}")])
    }

    /// Starts a site again, on its port and with its config as it now stands.
    pub fn restart(&mut self, site: usize) {
        let (port, config) = (self.sites[site].port(), format!("{}.toml", NAMES[site]));
        self.stop(site);
        let route = ["--listen", &port, "--bootstrap", self.bootstrap.address()];
        let arguments = [&["serve", "--config", &config], &route[..]].concat();
        self.sites[site] = self.world.start(NAMES[site], &arguments);
    }

    pub fn stop(&mut self, site: usize) {
        _ = self.sites[site].child.kill();
        _ = self.sites[site].child.wait();
    }

    pub fn left(&self, site: usize, column: &str) -> Value {
        self.world.budget(&self.sites[site])["columns"][column].clone()
    }
}

/// Divides a table's rows among sites. Row `i` is at the site `site_of(i)`.
pub fn divided(table: &str, sites: usize, site_of: impl Fn(usize) -> usize) -> Vec<String> {
    let (header, rows) = table.split_once('\n').expect("a header");
    let mut tables = vec![format!("{header}\n"); sites];
    for (at, row) in rows.lines().enumerate() {
        tables[site_of(at)] += &format!("{row}\n");
    }
    tables
}

/// Three clinics of 40 people. At each, so many have each of three rare diagnoses.
pub fn clinics() -> Vec<String> {
    let rare = [
        ("five", [2, 2, 1]),
        ("four", [2, 1, 1]),
        ("zero", [0, 0, 0]),
    ];
    let table = |site: usize| {
        let mut diagnoses = Vec::new();
        for (name, counts) in rare {
            diagnoses.extend(std::iter::repeat_n(name, counts[site]));
        }
        let rows = (0..40).map(|i| {
            let dx = diagnoses.get(i).unwrap_or(&["cold", "flu"][i % 2]);
            format!(
                "{},{dx},{}\n",
                20 + (i * 7 + site * 3) % 60,
                ["a", "b", "c"][site]
            )
        });
        format!("age,dx,clinic\n{}", rows.collect::<String>())
    };
    (0..3).map(table).collect()
}
