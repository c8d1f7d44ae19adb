//! Which columns a Table 1 describes, and how. The shape alone decides that.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::variable::Variable;
use crate::base::error::{Error, Parameter, Result};
use crate::base::schema::{Field, Kind, Scalar};
use crate::base::shape::{SITE, Shape};
use crate::query::Expr;
use crate::query::sql::condition;
use crate::study::request::Table1;

pub const MAX_GROUPS: usize = 20;
const MAX_VARIABLES: usize = 60;
/// Whole numbers with no more levels than this are taken for codes.
const MAX_CODES: usize = 8;
const MAX_LEVELS: usize = 30;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    /// As the analyst wrote it, and as a key.
    pub(super) by: Option<(String, Expr)>,
    pub(super) filter: Option<Expr>,
    pub(super) variables: Vec<Variable>,
    /// The columns that it would describe unasked, if it could.
    pub(super) skipped: Vec<String>,
    /// Whether `site` is the sites' names, and no column of their tables.
    pub(super) knows_sites: bool,
}

impl Summary {
    pub fn compile(request: &Table1, shape: &Shape) -> Result<Self> {
        if shape.is_private {
            return Err(Error::invalid(
                "a Table 1 has too many numbers for a private dataset's epsilon, and its tests \
                 would ignore the noise. Ask for the few that you need in SQL",
            ));
        }
        let by = request.by.as_deref().map(|by| group_key(by, shape));
        let by = by.transpose()?;
        let filter = request.filter.as_deref();
        let filter = filter.map(|text| condition(text, shape)).transpose()?;
        for name in request.categorical.iter().chain(&request.continuous) {
            shape.columns.find(name)?;
        }
        let mut variables: Vec<Variable> = Vec::new();
        let mut skipped = Vec::new();
        if let Some(names) = &request.columns {
            for name in names {
                let field = &shape.columns.0[shape.columns.find(name)?];
                let variable = variable(field, request, shape)
                    .map_err(|why| Error::invalid(format!("`{name}` {why}")))?;
                if variables.iter().all(|other| other.column != *name) {
                    variables.push(variable);
                }
            }
        } else {
            let grouping = by.as_ref().map(Expr::columns).unwrap_or_default();
            for field in &shape.columns.0 {
                let name = field.name.as_str();
                if field.is_forbidden() || grouping.contains(name) || name == SITE {
                    continue;
                }
                match variable(field, request, shape) {
                    Ok(variable) => variables.push(variable),
                    Err(_) => skipped.push(field.name.clone()),
                }
            }
        }
        if !(1..=MAX_VARIABLES).contains(&variables.len()) {
            let message = format!(
                "a Table 1 describes 1 to {MAX_VARIABLES} columns, and this would have {}; name \
                 those that you want",
                variables.len()
            );
            return Err(Error::invalid(message).hint(Parameter::Columns));
        }
        Ok(Self {
            by: request.by.clone().zip(by),
            filter,
            variables,
            skipped,
            knows_sites: !shape.has_own_site,
        })
    }

    pub fn columns(&self) -> BTreeSet<String> {
        let by = self.by.iter().map(|(_, key)| key);
        let tested = by.chain(&self.filter).flat_map(Expr::base_columns);
        let described = self.variables.iter().map(|it| it.column.as_str());
        tested.chain(described).map(String::from).collect()
    }
}

pub fn too_many_groups() -> Error {
    Error::invalid(format!(
        "a Table 1 has at most {MAX_GROUPS} groups. Group by a column of a few levels, or by a \
         condition such as `age >= 60`"
    ))
}

/// A column of a few levels, or a condition.
fn group_key(by: &str, shape: &Shape) -> Result<Expr> {
    let Some(field) = shape.columns.field(by) else {
        if by.chars().all(|c| c.is_alphanumeric() || c == '_') {
            shape.columns.find(by)?;
        }
        return condition(by, shape);
    };
    let has_many_values = matches!(field.kind, Kind::Number | Kind::Date) || field.is_forbidden();
    let levels = shape.levels.get(by).map(Vec::len);
    if levels.map_or(has_many_values, |levels| levels > MAX_GROUPS) {
        return Err(too_many_groups());
    }
    Ok(Expr::of_column(by))
}

/// How a column is described, or why it cannot be.
fn variable(field: &Field, request: &Table1, shape: &Shape) -> Result<Variable, &'static str> {
    let column = field.name.clone();
    let levels = shape.levels.get(&column).filter(|it| !it.is_empty());
    let is_coded = field.categories.is_some() || levels.is_some_and(|it| are_codes(it));
    let is_continuous = request.continuous.contains(&column)
        || (field.kind == Kind::Number && !is_coded && !request.categorical.contains(&column));
    let levels = match (field.kind, levels) {
        _ if field.is_forbidden() => return Err("is forbidden, so it has only pseudonyms"),
        (Kind::Number | Kind::Boolean, _) if is_continuous => None,
        _ if is_continuous => return Err("is not a number, so it has no mean"),
        (Kind::Boolean, _) => Some(vec![Scalar::Boolean(false), Scalar::Boolean(true)]),
        (Kind::Date, _) => return Err("is a date; describe a difference of dates in SQL"),
        (_, Some(levels)) if levels.len() <= MAX_LEVELS => Some(levels.clone()),
        _ => return Err("has no few common levels to count; group by it in SQL"),
    };
    Ok(Variable { column, levels })
}

fn are_codes(levels: &[Scalar]) -> bool {
    let is_whole = |level: &Scalar| matches!(level, Scalar::Number(x) if x.fract() == 0.0);
    levels.len() <= MAX_CODES && levels.iter().all(is_whole)
}
