//! Writes logic out anew, so that Boa gives JavaScript's result.
//!
//! | Boa's fault | What is written |
//! |---|---|
//! | `a.length = n` is cached, and then drops no item | `a["length"] = n` |
//! | A cached read outlives a change to a prototype | `a["b"]`, in logic that may make one |
//! | `x + (x = 1)` reads `x` last | `(x) + (x = 1)` |
//! | `s++` gives the old value unconverted | The conversion first |
//! | `/`, `%` and `**` go wrong on whole numbers, and `'-inf'` is a number | A helper |
//! | A template turns its parts into text only at its end | A template around each part |
//! | A rest pattern keeps the keys of nested patterns | Those keys once more |
//! | `for..in`, and `break` with a label, leave an iterator behind | `for..of`, and `continue` |
//! | `finally` mixes up the jumps and errors that pass through it | A variable that holds them |
//!
//! The tree keeps its parentheses, so writing each node in order keeps the precedence.

mod expressions;
mod functions;
mod jumps;
mod operators;
mod patterns;
mod printer;
mod statements;

pub use functions::rewrite;
pub use printer::Style;
