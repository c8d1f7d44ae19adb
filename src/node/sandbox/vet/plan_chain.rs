//! Reads the frame of a plan: `table.where(..).groupBy({..}).aggregate({..})`.

use boa_engine::ast::declaration::{Binding, LexicalDeclaration};
use boa_engine::ast::expression::Expression;
use boa_engine::ast::expression::literal::PropertyDefinition;
use boa_engine::ast::function::FunctionBody;
use boa_engine::ast::property::PropertyName;
use boa_engine::ast::{Declaration, Statement, StatementListItem};
use boa_engine::interner::Interner;

use super::plan_reader::Reader;
use super::syntax::{Inputs, position};
use crate::base::error::{Error, Result, suggestion};
use crate::query::{Expr, Measure, Metric, Parameter, Plan};
use crate::stats::{Arguments, registry};

const FRAME: &str = "a plan is `return table.where(r => ..).groupBy({ name: r => .. })\
    .aggregate({ name: count() })`, after any `const` lines; `where` and `groupBy` are optional";
const ENTRIES: &str =
    "write an object with plain names here, such as { sex: r => r.sex } or { n: count() }";
const BOUNDS: &str = "write { bounds: [low, high] } with two finite numbers, the lower first; \
    a fit may name them: { bounds: { outcome: [..], TERM: [..] } }";

/// A link of the chain, which is read from its end.
#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Return,
    Aggregate,
    GroupBy,
    Where,
}

pub fn read(body: &FunctionBody, interner: &Interner, inputs: &Inputs) -> Result<Plan> {
    let mut reader = Reader::new(interner, inputs);
    let mut node = returned(body, &mut reader)?;
    let mut plan = Plan::default();
    let mut stage = Stage::Return;
    loop {
        node = reader.resolve(node)?;
        if reader.name(node).is_some_and(|name| name == "table") && stage != Stage::Return {
            plan.filters.reverse();
            return Ok(plan);
        }
        let Some((target, method, [argument])) = reader.method_call(node) else {
            return Err(position(node).error(FRAME));
        };
        stage = match (method.as_str(), stage) {
            ("aggregate", Stage::Return) => {
                plan.metrics = entries(argument, &reader)?
                    .into_iter()
                    .map(|(name, call)| metric(name, call, &reader))
                    .collect::<Result<_>>()?;
                Stage::Aggregate
            }
            ("groupBy", Stage::Aggregate) => {
                plan.keys = functions(argument, &reader)?;
                Stage::GroupBy
            }
            ("where", Stage::Aggregate | Stage::GroupBy | Stage::Where) => {
                plan.filters.push(reader.function(argument)?);
                Stage::Where
            }
            _ => return Err(position(node).error(FRAME)),
        };
        node = target;
    }
}

/// What the body returns. Its constants go to the reader.
fn returned<'a>(body: &'a FunctionBody, reader: &mut Reader<'a>) -> Result<&'a Expression> {
    let statements: Vec<_> = body
        .statements()
        .iter()
        .filter(|item| !is_empty(item))
        .collect();
    for (at, item) in statements.iter().enumerate() {
        match item {
            StatementListItem::Statement(statement)
                if let Statement::Return(result) = &**statement
                    && let Some(chain) = result.target() =>
            {
                return Ok(chain);
            }
            StatementListItem::Declaration(declaration)
                if let Declaration::Lexical(LexicalDeclaration::Const(constants)) =
                    &**declaration =>
            {
                for constant in constants.as_ref() {
                    match (constant.binding(), constant.init()) {
                        (Binding::Identifier(name), Some(value)) => reader.define(*name, value),
                        _ => {
                            return Err(Error::invalid(format!(
                                "statement {}: a constant of a plan has one plain name",
                                at + 1
                            )));
                        }
                    }
                }
            }
            StatementListItem::Declaration(declaration)
                if let Declaration::FunctionDeclaration(main) = &**declaration
                    && statements.len() == 1
                    && reader.text(main.name().sym()) == "liop_main" =>
            {
                return returned(main.body(), reader);
            }
            _ => {
                return Err(Error::invalid(format!(
                    "statement {} cannot be part of a plan: {FRAME}",
                    at + 1
                )));
            }
        }
    }
    Err(Error::invalid(format!("nothing is returned: {FRAME}")))
}

fn is_empty(item: &StatementListItem) -> bool {
    matches!(item, StatementListItem::Statement(it) if **it == Statement::Empty)
}

fn entries<'a>(node: &'a Expression, reader: &Reader<'a>) -> Result<Vec<(String, &'a Expression)>> {
    let node = reader.resolve(node)?;
    let at = position(node);
    let Expression::ObjectLiteral(object) = node else {
        return Err(at.error(ENTRIES));
    };
    let mut found: Vec<(String, &Expression)> = Vec::new();
    for property in object.properties() {
        let (name, value) = match property {
            PropertyDefinition::Property(PropertyName::Literal(name), value) => {
                (reader.text(name.sym()), value)
            }
            PropertyDefinition::IdentifierReference(name) => (
                reader.text(name.sym()),
                reader.constant(*name).ok_or_else(|| at.error(ENTRIES))?,
            ),
            _ => return Err(at.error(ENTRIES)),
        };
        if found.iter().any(|(earlier, _)| *earlier == name) {
            return Err(position(value).error(format!("`{name}` stands twice; rename one")));
        }
        found.push((name, value));
    }
    Ok(found)
}

fn functions<'a>(node: &'a Expression, reader: &Reader<'a>) -> Result<Vec<(String, Expr)>> {
    entries(node, reader)?
        .into_iter()
        .map(|(name, function)| Ok((name, reader.function(function)?)))
        .collect()
}

fn metric<'a>(name: String, node: &'a Expression, reader: &Reader<'a>) -> Result<Metric> {
    let node = reader.resolve(node)?;
    let at = position(node);
    let (called, given) = match node {
        Expression::Call(call) => (
            reader.name(call.function()).unwrap_or_default(),
            call.args(),
        ),
        _ => (String::new(), &[][..]),
    };
    let signature = registry::all()
        .map(|statistic| statistic.signature())
        .find(|signature| signature.function() == called)
        .ok_or_else(|| at.error(unknown_metric(&called)))?;
    let usage = signature.usage;
    let mut measure = Measure::named(signature.name);
    let (arguments, rest) = match (signature.arguments, given) {
        (Arguments::NoneOrOne, []) => (Vec::new(), given),
        (Arguments::NoneOrOne | Arguments::One, [f, rest @ ..]) => {
            (vec![reader.function(f)?], rest)
        }
        (Arguments::Two, [f, g, rest @ ..]) => {
            (vec![reader.function(f)?, reader.function(g)?], rest)
        }
        (Arguments::OneAndNumber, [f, number, rest @ ..]) => {
            measure.parameter = Some(Parameter::Number(reader.number(number)?));
            (vec![reader.function(f)?], rest)
        }
        (Arguments::OneAndNumbers, [f, numbers, rest @ ..]) => {
            measure.parameter = Some(Parameter::Numbers(reader.numbers(numbers)?));
            (vec![reader.function(f)?], rest)
        }
        (Arguments::Model, [outcome, terms, rest @ ..]) => {
            let (names, mut arguments): (Vec<_>, Vec<_>) =
                functions(terms, reader)?.into_iter().unzip();
            measure.parameter = Some(Parameter::Names(names));
            arguments.push(reader.function(outcome)?);
            (arguments, rest)
        }
        _ => return Err(at.error(format!("write {usage}"))),
    };
    let bounds = match rest {
        [] => vec![None; arguments.len()],
        [options] => bounds(options, &measure, arguments.len(), reader)?,
        _ => {
            return Err(at.error(format!(
                "write {usage}, and at most {{ bounds: [low, high] }} after that"
            )));
        }
    };
    Ok(Metric {
        name,
        measure,
        arguments,
        bounds,
        at,
    })
}

fn unknown_metric(called: &str) -> String {
    let names: Vec<_> = registry::all()
        .map(|statistic| statistic.signature().function())
        .collect();
    match called {
        "median" => "there is no `median`; write quantile(r => value, 0.5)".into(),
        "avg" | "average" => format!("there is no `{called}`; write mean(r => value)"),
        _ => format!(
            "each output must be one call of {}{}",
            names.join(", "),
            suggestion(called, names.iter().copied())
        ),
    }
}

/// `{ bounds: [low, high] }` for every argument, or for a fit
/// `{ bounds: { outcome: [..], TERM: [..] } }`.
fn bounds<'a>(
    options: &'a Expression,
    measure: &Measure,
    arguments: usize,
    reader: &Reader<'a>,
) -> Result<Vec<Option<[f64; 2]>>> {
    let given = match entries(options, reader).as_deref() {
        Ok([(key, given)]) if key == "bounds" => reader.resolve(given)?,
        _ => return Err(position(options).error(BOUNDS)),
    };
    if !matches!(given, Expression::ObjectLiteral(_)) {
        return Ok(vec![Some(range(given, reader)?); arguments]);
    }
    let mut bounds = vec![None; arguments];
    for (name, ends) in entries(given, reader)? {
        let at = measure
            .terms()
            .iter()
            .position(|term| *term == name)
            .or((name == "outcome").then(|| arguments - 1))
            .ok_or_else(|| position(ends).error(BOUNDS))?;
        bounds[at] = Some(range(ends, reader)?);
    }
    Ok(bounds)
}

fn range<'a>(node: &'a Expression, reader: &Reader<'a>) -> Result<[f64; 2]> {
    match reader.numbers(node).as_deref() {
        Ok(&[low, high]) if low < high => Ok([low, high]),
        _ => Err(position(node).error(BOUNDS)),
    }
}
