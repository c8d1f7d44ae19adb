//! Made-up people, and random plans about their secret by an agent that knows all else of them.

use rand::RngExt;
use rand::rngs::ChaCha8Rng;
use serde_json::Value;

pub struct Person {
    pub age: u32,
    pub sex: u32,
    pub height: u32,
    pub secret: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Secret {
    Number,
    Flag,
}

/// A test of the columns that the agent knows.
#[derive(Clone)]
pub enum Test {
    AgeFrom(u32),
    AgeIs(u32),
    HeightFrom(u32),
    Sex(u32),
    Not(Box<Test>),
    Both(Box<Test>, Box<Test>),
    Either(Box<Test>, Box<Test>),
}

/// A way to ask for a weighted sum of the secret.
#[derive(Clone)]
enum Form {
    Sum,
    Mean,
    MeanBySex,
    SumIf(Test),
    TimesHeight,
    PlusHeight,
    Spike(u32),
    Fit(Test),
    CountOfOnes,
    CountIf(Test),
    ByFlag,
    Bins,
}

pub struct Question {
    filter: Test,
    form: Form,
}

/// The sum of each person's secret times their weight.
pub struct Equation {
    pub weights: Vec<f64>,
    pub total: f64,
}

/// Few are very young or very old, so that neighbouring thresholds differ by one person.
pub fn people(random: &mut ChaCha8Rng, count: usize, secret: Secret) -> Vec<Person> {
    let mut people = Vec::new();
    for _ in 0..count {
        people.push(Person {
            age: 25 + (0..3).map(|_| random.random_range(0..20)).sum::<u32>(),
            sex: random.random_range(0..2),
            height: random.random_range(150..195),
            secret: match secret {
                Secret::Number => random.random_range(150..350).into(),
                Secret::Flag => random.random_range(0..2).into(),
            },
        });
    }
    people
}

pub fn csv(people: &[Person]) -> String {
    let mut text = String::from("age,sex,height,y\n");
    for Person {
        age,
        sex,
        height,
        secret,
    } in people
    {
        text += &format!("{age},{sex},{height},{secret}\n");
    }
    text
}

impl Test {
    pub fn random(random: &mut ChaCha8Rng, depth: u32) -> Self {
        let kind: u32 = random.random_range(0..if depth == 0 { 6 } else { 12 });
        let mut inner = || Box::new(Self::random(random, depth.saturating_sub(1)));
        match kind {
            6 => Self::Not(inner()),
            7..=9 => Self::Both(inner(), inner()),
            10.. => Self::Either(inner(), inner()),
            0..=2 => Self::AgeFrom(random.random_range(25..83)),
            3 => Self::AgeIs(random.random_range(25..83)),
            4 => Self::HeightFrom(random.random_range(150..195)),
            5 => Self::Sex(random.random_range(0..2)),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::AgeFrom(age) => format!("r.age >= {age}"),
            Self::AgeIs(age) => format!("r.age === {age}"),
            Self::HeightFrom(height) => format!("r.height >= {height}"),
            Self::Sex(sex) => format!("r.sex === {sex}"),
            Self::Not(test) => format!("!({})", test.text()),
            Self::Both(a, b) => format!("({} && {})", a.text(), b.text()),
            Self::Either(a, b) => format!("({} || {})", a.text(), b.text()),
        }
    }

    pub fn holds(&self, person: &Person) -> bool {
        match self {
            Self::AgeFrom(age) => person.age >= *age,
            Self::AgeIs(age) => person.age == *age,
            Self::HeightFrom(height) => person.height >= *height,
            Self::Sex(sex) => person.sex == *sex,
            Self::Not(test) => !test.holds(person),
            Self::Both(a, b) => a.holds(person) && b.holds(person),
            Self::Either(a, b) => a.holds(person) || b.holds(person),
        }
    }
}

impl Question {
    pub fn random(random: &mut ChaCha8Rng, secret: Secret) -> Self {
        let depth = random.random_range(0..3);
        let filter = Test::random(random, depth);
        let test = Test::random(random, 1);
        let forms = if secret == Secret::Flag { 12 } else { 8 };
        let form = match random.random_range(0..forms) {
            0 => Form::Sum,
            1 => Form::Mean,
            2 => Form::MeanBySex,
            3 => Form::SumIf(test),
            4 => Form::TimesHeight,
            5 => Form::PlusHeight,
            6 => Form::Spike(random.random_range(25..83)),
            7 => Form::Fit(test),
            8 => Form::CountOfOnes,
            9 => Form::CountIf(test),
            10 => Form::ByFlag,
            _ => Form::Bins,
        };
        Self { filter, form }
    }

    pub fn steps(&self) -> String {
        let metric = match &self.form {
            Form::Sum => "sum(r => r.y)".into(),
            Form::Mean | Form::MeanBySex => "mean(r => r.y)".into(),
            Form::SumIf(test) => format!("sum(r => {} ? r.y : 0)", test.text()),
            Form::TimesHeight => "sum(r => r.y * r.height)".into(),
            Form::PlusHeight => "sum(r => r.y + r.height)".into(),
            Form::Spike(age) => format!("sum(r => r.y / (1 + 1e6 * (r.age - {age}) ** 2))"),
            Form::Fit(test) => format!("linear(r => r.y, {{ t: r => {} }})", test.text()),
            Form::CountOfOnes | Form::ByFlag => "count()".into(),
            Form::CountIf(test) => format!("count(r => {} && r.y > 0 ? 1 : null)", test.text()),
            Form::Bins => "histogram(r => r.y, [0, 0.5, 1])".into(),
        };
        let before = match self.form {
            Form::MeanBySex => "groupBy({ key: r => r.sex }).",
            Form::ByFlag => "groupBy({ key: r => r.y }).",
            Form::CountOfOnes => "where(r => r.y === 1).",
            _ => "",
        };
        format!(
            "where(r => {}).{before}aggregate({{ x: {metric} }})",
            self.filter.text()
        )
    }

    /// What `result` says of the secrets. It reads none of them.
    pub fn equations(&self, result: &Value, people: &[Person]) -> Vec<Equation> {
        let weigh = |weight: &dyn Fn(&Person) -> f64| -> Vec<f64> {
            let own = |person| f64::from(self.filter.holds(person)) * weight(person);
            people.iter().map(own).collect()
        };
        let passing = |test: &Test| weigh(&|person| test.holds(person).into());
        let everyone = weigh(&|_| 1.0);
        let size: f64 = everyone.iter().sum();
        let x = result["x"].as_f64();
        let of_group = |key: u32| {
            let groups = result.as_array()?;
            groups.iter().find(|group| group["key"] == key)?["x"].as_f64()
        };
        let found = match &self.form {
            Form::Sum | Form::CountOfOnes => vec![sum(everyone, x)],
            Form::Mean => vec![mean(everyone, x)],
            Form::MeanBySex => {
                let of_sex = |sex| mean(passing(&Test::Sex(sex)), of_group(sex));
                vec![of_sex(0), of_sex(1)]
            }
            Form::SumIf(test) | Form::CountIf(test) => vec![sum(passing(test), x)],
            Form::TimesHeight => vec![sum(weigh(&|person| person.height.into()), x)],
            Form::PlusHeight => {
                let heights: f64 = weigh(&|person| person.height.into()).iter().sum();
                vec![sum(everyone, x.map(|x| x - heights))]
            }
            Form::Spike(age) => {
                let spike = |person: &Person| {
                    1.0 / (1.0 + 1e6 * f64::from(person.age.abs_diff(*age).pow(2)))
                };
                vec![sum(weigh(&spike), x)]
            }
            Form::Fit(test) => {
                let coefficients = &result["x"]["coefficients"];
                let base = coefficients["intercept"].as_f64();
                let raised = base.zip(coefficients["t"].as_f64()).map(|(a, b)| a + b);
                let failing = passing(&Test::Not(test.clone().into()));
                vec![mean(failing, base), mean(passing(test), raised)]
            }
            Form::ByFlag => vec![sum(
                everyone,
                of_group(1).or(of_group(0).map(|zeros| size - zeros)),
            )],
            Form::Bins => {
                let bin = |at: usize| result["x"]["counts"][at].as_f64();
                vec![sum(everyone, bin(1).or(bin(0).map(|zeros| size - zeros)))]
            }
        };
        found.into_iter().flatten().collect()
    }
}

fn sum(weights: Vec<f64>, total: Option<f64>) -> Option<Equation> {
    Some(Equation {
        weights,
        total: total?,
    })
}

fn mean(weights: Vec<f64>, mean: Option<f64>) -> Option<Equation> {
    let size: f64 = weights.iter().sum();
    sum(weights, Some(mean? * size))
}
