//! Asks random SQL of people and their visits, as an agent that knows all but one column, and solves
//! the answers for that column.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use super::analyst::{Analyst, Rules};
use super::questions::Equation;
use super::search::Knowledge;
use crate::node::table::Table;
use crate::stats::moments::dot;

const PEOPLE: usize = 150;
const QUESTIONS: usize = 300;

struct Person {
    born: u32,
    sex: u32,
    chol: f64,
}

struct Visit {
    owner: usize,
    /// Counted from January 2018. No two of one person's are in the same month.
    month: u32,
    stay: u32,
    cost: f64,
    /// Nobody has it twice.
    is_ill: bool,
}

struct Clinic {
    people: Vec<Person>,
    visits: Vec<Visit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Secret {
    Chol,
    Cost,
    Illness,
}

/// A test in SQL, and whether each person, or each visit, passes it.
struct Test {
    sql: String,
    passes: Vec<bool>,
}

/// A statement whose one number is the sum of the secrets times these weights.
struct Question {
    sql: String,
    weights: Vec<f64>,
}

#[test]
fn no_sequence_of_joins_solves_for_one_person() {
    for secret in [Secret::Chol, Secret::Cost, Secret::Illness] {
        for seed in 0..3 {
            let (equations, leverage) = search(seed, secret, Rules::All);
            assert!(
                equations >= 3,
                "{secret:?}, seed {seed}: only {equations} answers"
            );
            assert!(leverage < 0.5, "{secret:?}, seed {seed}: {leverage}");
        }
    }
}

#[test]
fn without_memory_the_same_joins_do() {
    for secret in [Secret::Chol, Secret::Cost, Secret::Illness] {
        let (_, leverage) = search(0, secret, Rules::WithoutMemory);
        assert!(leverage > 0.999, "{secret:?}: {leverage}");
    }
}

/// The number of independent answers, and the highest leverage that they give one person.
fn search(seed: u64, secret: Secret, rules: Rules) -> (usize, f64) {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let clinic = Clinic::random(random);
    let (owners, secrets): (Vec<_>, Vec<_>) = match secret {
        Secret::Chol => clinic.people.iter().map(|it| it.chol).enumerate().unzip(),
        Secret::Cost => clinic.visits.iter().map(|it| (it.owner, it.cost)).unzip(),
        Secret::Illness => clinic
            .visits
            .iter()
            .map(|it| (it.owner, f64::from(it.is_ill)))
            .unzip(),
    };
    let mut analyst = Analyst::of(clinic.table(), rules);
    let mut knowledge = Knowledge::default();
    for _ in 0..QUESTIONS {
        let Question { sql, weights } = clinic.question(random, secret);
        if let Some(total) = analyst.number(&sql) {
            let truth = dot(&weights, &secrets);
            assert!(
                (truth - total).abs() <= 1e-6 * truth.max(1.0),
                "{sql}: {total}, not {truth}"
            );
            knowledge.add(Equation { weights, total });
        }
    }
    let mut leverages = vec![0.0; PEOPLE];
    for equation in &knowledge.0 {
        for (weight, owner) in equation.weights.iter().zip(&owners) {
            leverages[*owner] += weight.powi(2);
        }
    }
    (knowledge.0.len(), leverages.into_iter().fold(0.0, f64::max))
}

impl Clinic {
    /// Most have one visit, so that two ways to sum visits up differ by few people.
    fn random(random: &mut ChaCha8Rng) -> Self {
        let mut clinic = Self {
            people: Vec::new(),
            visits: Vec::new(),
        };
        for owner in 0..PEOPLE {
            clinic.people.push(Person {
                born: 1940 + (0..3).map(|_| random.random_range(0..15)).sum::<u32>(),
                sex: random.random_range(0..2),
                chol: random.random_range(150..350).into(),
            });
            let count = [0, 1, 1, 1, 1, 1, 1, 2][random.random_range(0..8)];
            let first: u32 = random.random_range(0..20);
            let ill = random.random_range(0..2);
            clinic.visits.extend((0..count).map(|at: u32| Visit {
                owner,
                month: first + 3 * at,
                stay: random.random_range(0..14),
                cost: random.random_range(100..300).into(),
                is_ill: at == ill,
            }));
        }
        clinic
    }

    fn table(&self) -> Table {
        let mut people = String::from("id,dob,sex,chol\n");
        for (id, Person { born, sex, chol }) in self.people.iter().enumerate() {
            people += &format!("P{id:05},{born}-06-{:02},{sex},{chol}\n", 1 + id % 28);
        }
        let mut visits = String::from("id,day,ended,cost,code\n");
        for visit in &self.visits {
            let month = month_text(visit.month);
            let code = if visit.is_ill { "I10" } else { "Z00" };
            let Visit {
                owner, stay, cost, ..
            } = visit;
            visits += &format!(
                "P{owner:05},{month}-10,{month}-{},{cost},{code}\n",
                10 + stay
            );
        }
        Table::with_visits(&people, &visits).expect("loads")
    }

    fn test_of_people(&self, random: &mut ChaCha8Rng, depth: u32) -> Test {
        let year: u32 = random.random_range(1948..1976);
        let of_each = |sql: String, passes: &dyn Fn(&Person) -> bool| Test {
            sql,
            passes: self.people.iter().map(passes).collect(),
        };
        match random.random_range(0..if depth == 0 { 5 } else { 8 }) {
            0 => of_each("true".into(), &|_| true),
            1 => of_each(format!("cast(sex as int) = {}", year % 2), &|it| {
                it.sex == year % 2
            }),
            2 => of_each(format!("year(dob) < {year}"), &|it| it.born < year),
            3 => of_each(format!("dob >= '{year}-01-01'"), &|it| it.born >= year),
            4 => {
                let sql = format!(
                    "date_part('year', age(date '2020-12-31', dob)) >= {}",
                    2020 - year
                );
                of_each(sql, &|it| it.born <= year)
            }
            5 => {
                let visits = self.test_of_visits(random);
                Test {
                    sql: format!("p.id in (select id from visits where {})", visits.sql),
                    passes: self
                        .counts(&visits)
                        .iter()
                        .map(|count| *count > 0.0)
                        .collect(),
                }
            }
            kind => {
                let a = self.test_of_people(random, 0);
                let b = self.test_of_people(random, 0);
                let both = a.passes.iter().zip(&b.passes);
                Test {
                    sql: format!(
                        "({} {} {})",
                        a.sql,
                        if kind == 6 { "and" } else { "or" },
                        b.sql
                    ),
                    passes: both
                        .map(|(a, b)| if kind == 6 { a & b } else { a | b })
                        .collect(),
                }
            }
        }
    }

    fn test_of_visits(&self, random: &mut ChaCha8Rng) -> Test {
        let month: u32 = random.random_range(2..20);
        let stay: u32 = random.random_range(1..13);
        let year = month / 12;
        let of_each = |sql: String, passes: &dyn Fn(&Visit) -> bool| Test {
            sql,
            passes: self.visits.iter().map(passes).collect(),
        };
        match random.random_range(0..6) {
            0 => of_each("true".into(), &|_| true),
            1 => of_each(format!("day >= '{}-01'", month_text(month)), &|it| {
                it.month >= month
            }),
            2 => of_each(
                format!("strftime(day, '%Y-%m') < '{}'", month_text(month)),
                &|it| it.month < month,
            ),
            3 => of_each(format!("day like '{}-__-%'", 2018 + year), &|it| {
                it.month / 12 == year
            }),
            4 => of_each(format!("ended - day >= {stay}"), &|it| it.stay >= stay),
            _ => of_each(format!("ended < day + interval {stay} day"), &|it| {
                it.stay < stay
            }),
        }
    }

    /// For each person, the number of their visits that pass.
    fn counts(&self, test: &Test) -> Vec<f64> {
        let mut counts = vec![0.0; PEOPLE];
        for (visit, passes) in self.visits.iter().zip(&test.passes) {
            counts[visit.owner] += f64::from(*passes);
        }
        counts
    }

    fn question(&self, random: &mut ChaCha8Rng, secret: Secret) -> Question {
        let people = self.test_of_people(random, 1);
        let visits = self.test_of_visits(random);
        let counts = self.counts(&visits);
        let by_person = |weight: &dyn Fn(f64) -> f64| -> Vec<f64> {
            let own = counts.iter().zip(&people.passes);
            own.map(|(count, passes)| f64::from(*passes) * weight(*count))
                .collect()
        };
        let by_visit = |weight: &dyn Fn(usize, usize) -> f64| -> Vec<f64> {
            let owners = self.visits.iter().map(|visit| visit.owner).enumerate();
            let own = owners.map(|(at, owner)| {
                if visits.passes[at] && people.passes[owner] {
                    weight(at, owner)
                } else {
                    0.0
                }
            });
            own.collect()
        };
        let is_first = |at: usize, owner: usize| {
            !(0..at).any(|before| self.visits[before].owner == owner && visits.passes[before])
        };
        let own = format!("from visits v where v.id = p.id and {}", visits.sql);
        let of_join = |what: &str, more: &str| {
            format!(
                "select {what} from d p join visits v on v.id = p.id and {} {more} where {}",
                visits.sql, people.sql
            )
        };
        let of_people = |what: String| format!("select {what} from d p where {}", people.sql);
        let (sql, weights) = match (secret, random.random_range(0..4)) {
            (Secret::Chol, 0) => (of_people("sum(chol)".into()), by_person(&|_| 1.0)),
            (Secret::Chol, 1) => (of_join("sum(chol)", ""), by_person(&|count| count)),
            (Secret::Chol, 2) => (
                of_people(format!("sum(chol * (select count(*) {own}))")),
                by_person(&|count| count),
            ),
            (Secret::Chol, _) => (
                of_people(format!("sum(chol) filter (where exists (select 1 {own}))")),
                by_person(&|count| count.min(1.0)),
            ),
            (Secret::Cost, 0) => (of_join("sum(cost)", ""), by_visit(&|_, _| 1.0)),
            (Secret::Cost, 1) => (
                of_people(format!("sum((select sum(cost) {own}))")),
                by_visit(&|_, _| 1.0),
            ),
            (Secret::Cost, 2) => (
                of_people(format!("sum((select avg(cost) {own}))")),
                by_visit(&|_, owner| 1.0 / counts[owner]),
            ),
            (Secret::Cost, _) => (
                of_people(format!("sum((select cost {own} order by day limit 1))")),
                by_visit(&|at, owner| is_first(at, owner).into()),
            ),
            (Secret::Illness, form) => {
                let sql = match form {
                    0 => of_join("count(*)", "and code = 'I10'"),
                    1 => of_join("count(distinct p.id)", "and code like 'I%'"),
                    2 => of_people(format!(
                        "sum((select count(*) {own} and lower(code) = 'i10'))"
                    )),
                    _ => of_people(format!("count((select min(day) {own} and code <> 'Z00'))")),
                };
                (sql, by_visit(&|_, _| 1.0))
            }
        };
        Question { sql, weights }
    }
}

fn month_text(month: u32) -> String {
    format!("{}-{:02}", 2018 + month / 12, 1 + month % 12)
}
