//! Values that an expression reads and that are no column of a plan. Each stands in the tree as a
//! column whose name no table can have.

use crate::query::tree::{Definition, Expr, Op};

const MARK: char = '\0';

#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    /// A column of one mention of a related table.
    Row {
        mention: usize,
        column: String,
    },
    /// An aggregate, by its place among the statement's.
    Call(usize),
    /// A `row_number()` among each person's rows.
    Ranking(usize),
    Window(usize),
    /// A cell of the released row in hand.
    Cell(usize),
    /// A cell of the one row of an earlier step.
    Scalar {
        step: usize,
        cell: usize,
    },
}

impl Slot {
    pub fn expr(&self) -> Expr {
        let name = match self {
            Self::Row { mention, column } => format!("{MARK}r {mention} {column}"),
            Self::Call(at) => format!("{MARK}a {at} "),
            Self::Ranking(at) => format!("{MARK}n {at} "),
            Self::Window(at) => format!("{MARK}w {at} "),
            Self::Cell(at) => format!("{MARK}c {at} "),
            Self::Scalar { step, cell } => format!("{MARK}s {step} {cell}"),
        };
        Expr::new(Op::Column(name), Vec::new())
    }

    pub fn of(expr: &Expr) -> Option<Self> {
        Self::named(expr.column()?)
    }

    pub fn named(name: &str) -> Option<Self> {
        let (kind, rest) = name.strip_prefix(MARK)?.split_once(' ')?;
        let (at, rest) = rest.split_once(' ')?;
        let at = at.parse().ok()?;
        Some(match kind {
            "r" => Self::Row {
                mention: at,
                column: rest.into(),
            },
            "a" => Self::Call(at),
            "n" => Self::Ranking(at),
            "w" => Self::Window(at),
            "c" => Self::Cell(at),
            "s" => Self::Scalar {
                step: at,
                cell: rest.parse().ok()?,
            },
            _ => return None,
        })
    }

    pub fn all_in(expr: &Expr) -> impl Iterator<Item = Self> {
        expr.columns().into_iter().filter_map(Self::named)
    }
}

/// The mentions of related tables whose rows `expr` reads, each once.
pub fn mentions_in<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Vec<usize> {
    let mut mentions = Vec::new();
    for slot in exprs.into_iter().flat_map(Slot::all_in) {
        if let Slot::Row { mention, .. } = slot
            && !mentions.contains(&mention)
        {
            mentions.push(mention);
        }
    }
    mentions
}

/// The name of the table's column that `expr` is, if it is one.
pub fn column_name(expr: &Expr) -> Option<String> {
    match (&expr.op, Slot::of(expr)) {
        (_, Some(Slot::Row { column, .. })) => Some(column),
        (Op::Column(name), None) => Some(name.clone()),
        _ => None,
    }
}

/// `expr` with what `replace` gives in place of each part for which it gives something.
pub fn replaced(expr: &Expr, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
    if let Some(mut other) = replace(expr) {
        if other.at.line == 0 {
            other.at = expr.at;
        }
        return other;
    }
    let operands = expr
        .operands
        .iter()
        .map(|operand| replaced(operand, replace));
    Expr {
        op: expr.op.clone(),
        operands: operands.collect(),
        at: expr.at,
    }
}

/// `expr` with each value of an earlier step filled in, within derived columns too.
pub fn filled(expr: &Expr, value: &dyn Fn(usize, usize) -> Expr) -> Expr {
    replaced(expr, &mut |part| match (&part.op, Slot::of(part)) {
        (_, Some(Slot::Scalar { step, cell })) => Some(value(step, cell)),
        (Op::Derived(derived), _) => {
            let mut own = Definition::from(derived.clone());
            let order = own.order.iter_mut().map(|(key, _)| key);
            for inner in own.value.iter_mut().chain(order).chain([&mut own.filter]) {
                *inner = filled(inner, value);
            }
            Some(own.expr())
        }
        _ => None,
    })
}
