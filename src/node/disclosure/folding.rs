//! Works out the parts of an expression that need no row.

use crate::node::engine::Compiler;
use crate::node::table::Table;
use crate::query::{Checker, Expr, Op, lints};

/// `expr`, with each part that reads no column replaced by its value.
pub fn folded(expr: &Expr, no_rows: &Table) -> Expr {
    if !expr.operands.is_empty()
        && expr.columns().is_empty()
        && let Ok(typed) = Checker::new(&no_rows.schema).value(expr)
        && let Ok(key) = Compiler::new(no_rows).key(&typed)
        && let Some(value) = key.decode(key.vector.evaluate(0..1)[0])
    {
        return Expr {
            op: Op::Constant(value),
            operands: Vec::new(),
            at: expr.at,
        };
    }
    let operands = expr.operands.iter().map(|operand| {
        let value = folded(operand, no_rows);
        // Beside a null that is written, a comparison tests for null. Beside any other, it is null.
        if matches!(expr.op, Op::Compare(_)) && lints::is_null(&value) {
            return operand.clone();
        }
        value
    });
    Expr {
        op: expr.op.clone(),
        operands: operands.collect(),
        at: expr.at,
    }
}
