//! SQL, and the related tables that it joins.

mod duckdb;
mod holes;
mod leaks;
mod refusals;
mod related;
mod study;

use serde_json::Value;

use crate::harness::*;

/// Made-up people, and their visits.
#[derive(Clone)]
struct Clinic {
    people: String,
    visits: String,
}

impl Clinic {
    /// Person `i` is `30 + i % 40` years old, and has `i % 4` visits.
    fn of(people: std::ops::Range<usize>) -> Self {
        let mut clinic = Self {
            people: "id,dob,sex,age,chol,ward\n".into(),
            visits: "patient,day,code,cost,doctor_email\n".into(),
        };
        for i in people {
            let born = format!(
                "{}-{:02}-{:02}",
                1940 + i * 7 % 50,
                1 + i * 5 % 12,
                1 + i * 11 % 28
            );
            let sex = ["F", "M"][i / 4 % 2];
            let ward = ["east", "east", "east", "north", "north", "west"][i % 6];
            let chol = 150 + i * 37 % 211;
            clinic.people += &format!("P{i:05},{born},{sex},{},{chol},{ward}\n", 30 + i % 40);
            for visit in 0..i % 4 {
                let day = format!(
                    "{}-{:02}-15",
                    2016 + (i + 2 * visit) % 5,
                    1 + (i / 5 + visit) % 12
                );
                let code = ["I10", "E11", "J45"][(i / 8 + visit * visit) % 3];
                let cost = 20 + (i * 13 + visit * 29) % 180;
                clinic.visits += &format!("P{i:05},{day},{code},{cost},dr{}@example.org\n", i % 7);
            }
        }
        clinic
    }

    /// One more person, with their visits.
    fn with(mut self, person: &str, visits: &[&str]) -> Self {
        self.people += &format!("P99999,{person}\n");
        for visit in visits {
            self.visits += &format!("P99999,{visit},dr1@example.org\n");
        }
        self
    }

    /// Writes the tables as the dataset `d`. `list` is `allow` or `trusted`.
    fn config(&self, world: &World, home: &str, list: &str, rules: &str) -> String {
        let visits = world.write(&format!("{home}-visits.csv"), &self.visits);
        let people = world.write(&format!("{home}.csv"), &self.people);
        let config = format!(
            "[node]\nsite = '{home}'\nrequests_per_minute = 100000\n[[dataset]]\nname = 'd'\npath = \
             '{people}'\nperson = 'id'\n{list} = ['{}']\n{rules}\n[[dataset.table]]\nname = \
             'visits'\npath = '{visits}'\nperson = 'patient'\n",
            world.agent
        );
        world.write(&format!("{home}.toml"), config)
    }

    fn serve(&self, world: &World, home: &str, list: &str, rules: &str) -> Process {
        let config = self.config(world, home, list, rules);
        world.start(home, &["serve", "--config", &config])
    }
}

/// The first cell of a result.
#[track_caller]
fn first(output: &Output) -> Value {
    let row = output.result()[0].clone();
    let cell = row.as_object().and_then(|row| row.values().next());
    cell.unwrap_or_else(|| panic!("no row: {output:?}")).clone()
}

#[track_caller]
fn notes(output: &Output) -> String {
    output.answer()["notes"].to_string()
}
