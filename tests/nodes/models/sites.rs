//! Sites with names, and an agent that asks them.

use serde_json::Value;

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trust {
    Trusted,
    Allowed,
}

pub struct Mesh {
    pub nodes: Vec<Process>,
    bootstrap: Process,
    pub world: World,
}

impl Mesh {
    /// Serves each table as `d`, under its name.
    pub fn new(tables: &[(&str, String)], trust: Trust) -> Self {
        let world = World::new();
        let bootstrap = world.bootstrap();
        let list = match trust {
            Trust::Trusted => "trusted",
            Trust::Allowed => "allow",
        };
        let mut nodes = Vec::new();
        for (name, table) in tables {
            let path = world.write(&format!("{name}.csv"), table);
            let config = format!(
                "[node]\nsite = '{name}'\nrequests_per_minute = 100000\n[[dataset]]\nname = \
                 'd'\npath = '{path}'\n{list} = ['{}']\n{AMPLE}",
                world.agent
            );
            let config = world.write(&format!("{name}.toml"), config);
            let entry = bootstrap.address();
            nodes.push(world.start(name, &["serve", "--config", &config, "--bootstrap", entry]));
        }
        Self {
            nodes,
            bootstrap,
            world,
        }
    }

    /// `words` are a command and what follows its dataset.
    pub fn ask(&self, words: &[&str]) -> Output {
        self.command(words, &["--all", "--bootstrap", self.bootstrap.address()])
    }

    /// Asks the first site by itself.
    pub fn ask_one(&self, words: &[&str]) -> Output {
        self.command(words, &["--peer", self.nodes[0].address()])
    }

    fn command(&self, words: &[&str], flags: &[&str]) -> Output {
        let all = [&[words[0], "d"], &words[1..], flags, &["--json"]].concat();
        self.world.liop("agent", &all)
    }
}

/// A table for each name, with the lines whose number and text `is_at` places there.
pub fn split<'a>(
    table: &str,
    names: &[&'a str],
    is_at: impl Fn(usize, &str, usize) -> bool,
) -> Vec<(&'a str, String)> {
    let (header, rest) = table.split_once('\n').expect("a header");
    let own = |site: usize| {
        let lines = rest.lines().enumerate();
        let lines = lines.filter(|(row, line)| is_at(*row, line, site));
        lines.fold(format!("{header}\n"), |text, (_, line)| text + line + "\n")
    };
    let names = names.iter().enumerate();
    names.map(|(site, name)| (*name, own(site))).collect()
}

pub fn notes(output: &Output) -> String {
    output.answer()["notes"].to_string()
}

/// Whether `got` has all that is `expected`, with numbers within `tolerance` of their size.
pub fn holds(got: &Value, expected: &Value, tolerance: f64) -> bool {
    match (got, expected) {
        (Value::Array(got), Value::Array(expected)) => {
            let mut pairs = got.iter().zip(expected);
            got.len() == expected.len() && pairs.all(|(a, b)| holds(a, b, tolerance))
        }
        (_, Value::Object(expected)) => {
            (expected.iter()).all(|(key, own)| holds(&got[key], own, tolerance))
        }
        _ => close(got, expected, tolerance),
    }
}

/// How far the points of some curves lie from those that are `expected`, at most.
pub fn farthest(curves: &Value, expected: &Value) -> f64 {
    let mut farthest = 0.0;
    for (at, curve) in expected.as_array().expect("curves").iter().enumerate() {
        assert!(
            close(&curves[at]["group"], &curve["group"], 0.0),
            "{curves}"
        );
        for (place, point) in curve["points"]
            .as_array()
            .expect("points")
            .iter()
            .enumerate()
        {
            for key in ["survival", "low", "high"] {
                let got = curves[at]["points"][place][key].as_f64();
                let got = got.unwrap_or_else(|| panic!("no {key}: {curves}"));
                farthest = f64::max(farthest, (got - point[key].as_f64().expect(key)).abs());
            }
        }
    }
    farthest
}
