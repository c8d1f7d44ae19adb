//! Any result as one tidy table: a row for each group, bin, term or time, and a value in each cell.

use serde_json::{Map, Value, json};

/// A row's cells, by their columns' names.
pub type Row = Map<String, Value>;

/// A part of a result, with that part of its intervals.
#[derive(Clone, Copy)]
struct Part<'a> {
    value: &'a Value,
    spans: &'a Value,
}

/// What stands around a list is repeated on each of its rows. Other nested values get dotted names,
/// and intervals `.low` and `.high`.
pub fn rows(value: &Value, intervals: Option<&Value>) -> Vec<Row> {
    if is_table1(value) {
        return of_table1(value);
    }
    let whole = Part {
        value,
        spans: intervals.unwrap_or(&Value::Null),
    };
    match value {
        Value::Array(_) => whole.items().flat_map(Part::rows).collect(),
        Value::Object(fields) if is_keyed_by_group(fields) => {
            let groups = fields.keys().map(|key| {
                let named = Row::from_iter([("key".into(), key.as_str().into())]);
                joined(&named, whole.field(key).rows())
            });
            groups.flatten().collect()
        }
        _ => whole.rows(),
    }
}

pub fn is_table1(value: &Value) -> bool {
    has_keys(value, &["by", "groups", "rows", "tests"]) && value["rows"].is_array()
}

/// Whether it is a list of objects, with at least one.
pub fn is_list(value: &Value) -> bool {
    let items = value.as_array();
    items.is_some_and(|items| !items.is_empty() && items.iter().all(Value::is_object))
}

pub fn is_histogram(value: &Value) -> bool {
    let length = |key: &str| value[key].as_array().map(Vec::len);
    has_keys(value, &["edges", "counts", "below", "above"])
        && length("counts").is_some_and(|bins| length("edges") == Some(bins + 1))
}

/// Whether it is what a plan's `linear` or `logistic` gives.
pub fn is_plan_fit(value: &Value) -> bool {
    let all = [
        "n",
        "coefficients",
        "standard_errors",
        "deviance",
        "dropped",
    ];
    [2, 4, 5]
        .iter()
        .any(|&count| has_keys(value, &all[..count]))
        && value["coefficients"].is_object()
}

/// A list of texts, such as sites' names, as one text.
pub fn names(value: &Value) -> Option<String> {
    let names: Option<Vec<_>> = value.as_array()?.iter().map(Value::as_str).collect();
    names.filter(|it| !it.is_empty()).map(|it| it.join(", "))
}

impl<'a> Part<'a> {
    fn field(self, key: &str) -> Self {
        Self {
            value: &self.value[key],
            spans: &self.spans[key],
        }
    }

    fn items(self) -> impl Iterator<Item = Part<'a>> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(move |(at, value)| Self {
            value,
            spans: &self.spans[at],
        })
    }

    fn rows(self) -> Vec<Row> {
        let mut own = Row::new();
        let Value::Object(fields) = self.value else {
            self.flatten("value", &mut own);
            return vec![own];
        };
        let mut lists = Vec::new();
        for key in fields.keys() {
            match self.field(key).as_list() {
                Some(rows) => lists.push((key, rows)),
                None => self.field(key).flatten(key, &mut own),
            }
        }
        // A model's other lists, such as its sites' own fits, are tables of their own.
        if is_list(&self.value["terms"]) {
            lists.retain(|(key, _)| *key == "terms");
        }
        if lists.is_empty() {
            return vec![own];
        }
        let has_several = lists.len() > 1;
        let mut rows = Vec::new();
        for (key, list) in lists {
            let mut around = own.clone();
            if has_several || self.value[key].is_object() {
                put("metric", key.as_str().into(), &mut around);
            }
            rows.extend(joined(&around, list));
        }
        rows
    }

    /// Its own rows, if it is a list, a histogram or a fit.
    fn as_list(self) -> Option<Vec<Row>> {
        if is_list(self.value) {
            Some(self.items().flat_map(Part::rows).collect())
        } else if is_histogram(self.value) {
            Some(self.bins())
        } else {
            is_plan_fit(self.value).then(|| self.terms())
        }
    }

    fn bins(self) -> Vec<Row> {
        let edges = &self.value["edges"];
        let mut counts = vec![self.field("below")];
        counts.extend(self.field("counts").items());
        counts.push(self.field("above"));
        let mut rows = Vec::new();
        for (at, count) in counts.into_iter().enumerate() {
            let mut row = Row::new();
            let from = at.checked_sub(1).map(|at| &edges[at]);
            put("from", json!(from), &mut row);
            put("to", edges[at].clone(), &mut row);
            count.flatten("count", &mut row);
            rows.push(row);
        }
        rows
    }

    fn terms(self) -> Vec<Row> {
        let mut rows = Vec::new();
        for (term, _) in self.value["coefficients"].as_object().into_iter().flatten() {
            let mut row = Row::from_iter([("term".into(), term.as_str().into())]);
            let coefficient = self.field("coefficients").field(term);
            coefficient.flatten("coefficient", &mut row);
            let error = self.field("standard_errors").field(term);
            error.flatten("standard_error", &mut row);
            for key in ["n", "dropped", "deviance"] {
                self.field(key).flatten(key, &mut row);
            }
            rows.push(row);
        }
        rows
    }

    fn flatten(self, name: &str, row: &mut Row) {
        if let Some(names) = names(self.value) {
            return put(name, names.into(), row);
        }
        match self.value {
            Value::Object(fields) => {
                for key in fields.keys() {
                    self.field(key).flatten(&format!("{name}.{key}"), row);
                }
            }
            Value::Array(_) => {
                for (at, item) in self.items().enumerate() {
                    item.flatten(&format!("{name}.{at}"), row);
                }
            }
            value => {
                put(name, value.clone(), row);
                if let Some([low, high]) = self.spans.as_array().map(Vec::as_slice) {
                    put(&format!("{name}.low"), low.clone(), row);
                    put(&format!("{name}.high"), high.clone(), row);
                }
            }
        }
    }
}

/// Each row has its column's p-values, under the names of their tests.
fn of_table1(table: &Value) -> Vec<Row> {
    let mut rows = self::rows(&table["rows"], None);
    let tests = table["tests"].as_array().map(Vec::as_slice);
    for row in &mut rows {
        for test in tests.unwrap_or_default() {
            if row.get("column") != Some(&test["column"]) {
                continue;
            }
            let name = format!("p_{}", test["test"].as_str().unwrap_or_default());
            put(&name, test["p"].clone(), row);
            for end in ["low", "high"] {
                if let Some(p) = test.get(format!("p_{end}")) {
                    put(&format!("{name}_{end}"), p.clone(), row);
                }
            }
            if let Some(sites) = names(&test["_incomplete"]) {
                put(&format!("{name}_without"), sites.into(), row);
            }
        }
    }
    rows
}

/// Whether it is as `{ men: { n, mean }, women: { n, mean } }`.
fn is_keyed_by_group(fields: &Map<String, Value>) -> bool {
    let Some(Value::Object(first)) = fields.values().next() else {
        return false;
    };
    let keys: Vec<_> = first.keys().map(String::as_str).collect();
    let is_a_group = |it: &Value| has_keys(it, &keys) && !is_histogram(it) && !is_plan_fit(it);
    fields.len() > 1 && fields.values().all(is_a_group)
}

/// Each of `rows`, after the cells of `around`.
pub fn joined(around: &Row, rows: Vec<Row>) -> Vec<Row> {
    let rows = rows.into_iter().map(|own| {
        let mut row = around.clone();
        for (name, value) in own {
            put(&name, value, &mut row);
        }
        row
    });
    rows.collect()
}

fn has_keys(value: &Value, keys: &[&str]) -> bool {
    value.as_object().is_some_and(|it| it.keys().eq(keys))
}

/// Two cells may come to one name. Neither may hide the other.
fn put(name: &str, value: Value, row: &mut Row) {
    let mut name = name.to_owned();
    while row.contains_key(&name) {
        name.push('_');
    }
    row.insert(name, value);
}
