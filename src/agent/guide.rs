//! A dataset's rules in words, and logic that keeps them. Both follow from its manifest, so they
//! cannot drift.

use serde::Serialize;

use crate::base::manifest::Manifest;
use crate::base::policy::{LEAST_EPSILON, Policy, meaning_of};
use crate::base::schema::{Field, Kind};
use crate::base::util::clipped;
use crate::base::util::json_text;
use crate::query::Measure;
use crate::stats::private::Estimand;
use crate::stats::registry;

const MAX_JOINS_SHOWN: usize = 16;

/// The arguments of one query that the dataset will answer.
#[derive(Serialize)]
pub struct Example {
    pub logic: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub epsilon: Option<f64>,
}

pub fn rules(manifest: &Manifest) -> Vec<String> {
    if manifest.restricted {
        return vec![
            "Its columns and rules are shown only to agents that its steward has allowed.".into(),
        ];
    }
    let mut rules = if manifest.policy.is_private() {
        private_rules(&manifest.policy)
    } else {
        guarded_rules(&manifest.policy, manifest.approximate_rows.unwrap_or(0))
    };
    if let Some(consortium) = &manifest.policy.consortium {
        let sites: Vec<_> = consortium.sites.keys().map(String::as_str).collect();
        rules.push(format!(
            "It is a consortium's: ask all of its sites together ({}). They answer as one table, \
             and the rules hold for that. A count of nobody is withheld as a small one is. What \
             would wait for a steward is refused{}.",
            sites.join(", "),
            if consortium.site_figures {
                ""
            } else {
                ", and so is a query by `site`"
            }
        ));
    }
    if let Some(commitment) = &manifest.commitment {
        let names: Vec<_> = commitment.columns.iter().map(|it| &it.name[..]).collect();
        rules.push(format!(
            "It can prove counts, sums, means, histograms, variances, correlations and linear fits \
             of {}. Its commitment is {}.",
            clipped(&names.join(", "), 2000),
            commitment.id()
        ));
    }
    if manifest.policy.require_approval {
        rules.push(
            "New logic, and known logic with new inputs, waits for the steward's approval.".into(),
        );
    }
    rules.extend(joins(manifest));
    if manifest.columns.all().any(|field| field.is_birth) {
        rules.push(
            "A birth date is forbidden, and serves in SQL for an age, as in date_part('year', \
             age(day, birth)) or date_diff('day', birth, day) / 365.25."
                .into(),
        );
    }
    if manifest.columns.all().any(Field::is_forbidden) {
        rules.push(
            "A forbidden column holds pseudonyms. Count its distinct values; never compare, slice \
             or return it."
                .into(),
        );
    }
    rules.push(
        "An output is blocked if a key names a forbidden column or personal data, or if a \
         text looks like an address, a phone, a card or an id number."
            .into(),
    );
    rules
}

/// The names are the node's own words, so none is repeated here.
fn joins(manifest: &Manifest) -> Option<String> {
    manifest.columns.related().next()?;
    Some(
        "A column named TABLE.COLUMN is of a related table, with any number of rows for each \
         person. Only SQL reads those, with JOIN, EXISTS, IN or a subquery that is grouped by person."
            .into(),
    )
}

fn private_rules(policy: &Policy) -> Vec<String> {
    let Policy {
        budget, privacy, ..
    } = policy;
    let unit = if policy.person.is_some() {
        "person"
    } else {
        "row"
    };
    let mut statistics = Vec::new();
    for statistic in registry::all() {
        let signature = statistic.signature();
        match (
            statistic.estimand(&Measure::named(signature.name)),
            &policy.person,
        ) {
            (Ok(Estimand::People), Some(person)) => {
                statistics.push(format!("{} of `{person}`", signature.function()));
            }
            (Ok(Estimand::People) | Err(_), _) => {}
            (Ok(_), _) => statistics.push(signature.function().into()),
        }
    }
    vec![
        format!(
            "Answers are differentially private for one {unit}, and come with 95% intervals. A \
             query's outputs share its epsilon, which is {} unless it says, and at most {}.",
            budget.default_epsilon(),
            budget.most_epsilon()
        ),
        format!(
            "The caps are epsilon {} for each agent, and {} for all together. {}",
            budget.epsilon_per_agent,
            budget.epsilon,
            meaning_of(budget.epsilon).join(" ")
        ),
        format!(
            "A plan may use {}. Where a value has no declared bounds, part of the epsilon goes to \
             finding some, unless the metric ends with {{ bounds: [low, high] }}. A group of few \
             people shows no numbers.",
            statistics.join(", ")
        ),
        format!(
            "JavaScript that counts, adds up and groups is split into plans. Other logic must \
             declare bounds for each output, and then runs on {} blocks of the table, for {} ms \
             each, which is far less accurate.",
            privacy.blocks, privacy.block_ms
        ),
    ]
}

fn guarded_rules(policy: &Policy, rows: usize) -> Vec<String> {
    let Policy { budget, egress, .. } = policy;
    let mut rules = vec![
        format!(
            "Each run costs one query on each column that it reads, even if it fails; the same \
             query again is free. An agent has {} queries on each public column, {} on each \
             sensitive one and {} on each forbidden one.",
            budget.public, budget.sensitive, budget.forbidden
        ),
        format!(
            "SQL, models and plans are exact. They leave out groups, and give null for numbers, \
             of fewer than {} people.",
            egress.min_cell
        ),
    ];
    if policy.consortium.is_some() {
        rules.push(
            "Unless every steward trusts you, a number is also withheld if it could single \
             somebody out, by itself or with your earlier answers. JavaScript runs only if it \
             splits into plans, as code that counts, adds up and groups does."
                .into(),
        );
        return rules;
    }
    rules.extend([
        "Unless the steward trusts you, a number is also withheld if it could single somebody out, \
         by itself or with your earlier answers. JavaScript that counts, adds up and groups is \
         split into plans. Other code, and a plan whose values are not plain, waits for the \
         steward."
            .into(),
        format!(
            "Other logic has {} ms, and may return {} values, with at most {} objects in an array \
             and {} characters in a string. Numbers are rounded to {} decimals.",
            policy.limits.time_ms,
            egress.value_limit(rows),
            egress.max_output_rows,
            egress.max_string_chars,
            egress.decimals
        ),
    ]);
    let threshold = policy.noise.small_dataset_threshold;
    if rows < threshold {
        rules.push(format!(
            "Its numbers are noisy if the table has fewer than {threshold} rows."
        ));
    }
    if rows < egress.tiny_table_rows {
        rules.push(
            "On a table this small it may return 3 plain keys, with no array and no nesting."
                .into(),
        );
    }
    rules
}

pub fn examples(manifest: &Manifest) -> Vec<Example> {
    if manifest.restricted {
        return Vec::new();
    }
    let policy = &manifest.policy;
    let number = a_number(manifest);
    let category = a_category(manifest);
    let mean = number.map_or(String::new(), |field| {
        format!(", mean: mean(r => {})", cell(field))
    });
    let mut plans = vec![format!("return table.aggregate({{ n: count(){mean} }})")];
    plans.extend(category.map(|field| {
        format!(
            "return table.groupBy({{ group: r => {} }}).aggregate({{ n: count() }})",
            cell(field)
        )
    }));
    let epsilon = modest_epsilon(policy);
    let mut examples: Vec<_> = plans
        .into_iter()
        .map(|logic| Example { logic, epsilon })
        .collect();
    examples.extend(number.filter(|_| policy.is_private()).map(|field| Example {
        logic: format!(
            "const v = records.map(r => {}).filter(x => x !== null); \
             return {{ mean: v.reduce((s, x) => s + x, 0) / Math.max(v.length, 1) }}",
            cell(field)
        ),
        epsilon,
    }));
    examples
}

/// The same in SQL, as far as SQL goes.
pub fn sql_examples(manifest: &Manifest) -> Vec<Example> {
    if manifest.restricted || manifest.studies == 0 {
        return Vec::new();
    }
    let table = quoted(&manifest.name);
    let mean = a_number(manifest).map(|field| format!(", avg({}) as mean", quoted(&field.name)));
    let mean = mean.unwrap_or_default();
    let mut queries = vec![format!("select count(*) as n{mean} from {table}")];
    queries.extend(a_category(manifest).map(|field| {
        let key = quoted(&field.name);
        format!("select {key}, count(*) as n from {table} group by {key}")
    }));
    for key in &manifest.columns.0 {
        for related in key.related.iter().take(MAX_JOINS_SHOWN) {
            let name = quoted(&related.name);
            let person = quoted(
                related
                    .person
                    .get(related.name.len() + 1..)
                    .unwrap_or_default(),
            );
            let key = quoted(&key.name);
            queries.push(format!(
                "select count(*) as n from {table} p where exists (select 1 from {name} r where \
                 r.{person} = p.{key})"
            ));
        }
    }
    let examples = queries.into_iter().map(|logic| Example {
        logic,
        epsilon: modest_epsilon(&manifest.policy),
    });
    examples.collect()
}

fn a_number(manifest: &Manifest) -> Option<&Field> {
    let is_private = manifest.policy.is_private();
    let mut fields = manifest.columns.0.iter();
    fields.find(|it| {
        !it.is_forbidden() && it.kind == Kind::Number && (it.bounds.is_some() || !is_private)
    })
}

/// Without declared categories, a column's values may be too many, or unfit to leave.
fn a_category(manifest: &Manifest) -> Option<&Field> {
    let is_private = manifest.policy.is_private();
    let mut fields = manifest.columns.0.iter().filter(|it| !it.is_forbidden());
    fields.find(|it| it.categories.is_some() || (it.kind == Kind::Boolean && !is_private))
}

fn modest_epsilon(policy: &Policy) -> Option<f64> {
    let budget = &policy.budget;
    let tenth = (budget.epsilon_per_agent.min(budget.epsilon) * 100.0).round() / 1000.0;
    let epsilon = tenth.min(budget.most_epsilon()).clamp(LEAST_EPSILON, 0.3);
    policy.is_private().then_some(epsilon)
}

/// Any name may be a keyword, so each is quoted.
fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn cell(field: &Field) -> String {
    let plain = field
        .name
        .chars()
        .enumerate()
        .all(|(at, c)| c.is_ascii_alphabetic() || c == '_' || (at > 0 && c.is_ascii_digit()));
    if plain {
        format!("r.{}", field.name)
    } else {
        format!("r[{}]", json_text(&field.name))
    }
}
