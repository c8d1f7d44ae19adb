//! Turns a typed plan into vectors over one table's rows. Its types are known to hold, so only room
//! can run out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::{Array, LargeStringArray};
use roaring::RoaringBitmap;

use super::dates;
use super::per_person::{Passing, PerPerson};
use super::text::Texts;
use super::vector::Vector;
use crate::base::cells::{Moment, loose_value};
use crate::base::schema::{Kind, Scalar};
use crate::node::refusal::Refusal;
use crate::node::table::{Column, Related, Table};
use crate::query::{
    Comparison, Derived, Node, Plan, Spelled, Summary, TextFilter, Typed, TypedDerived, TypedPlan,
    Unit, parse_number,
};
use crate::stats::{NULL, as_number, flag, identity, is_null};

/// The bytes of distinct texts and their look-up tables that a guarded plan may make.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A plan that is ready to run on one table.
pub struct Program {
    pub plan: Plan,
    pub rows: usize,
    pub filter: Option<Vector>,
    /// The rows to scan, in place of those that pass the filter.
    pub only: Option<Arc<RoaringBitmap>>,
    pub keys: Vec<Key>,
    /// The arguments of each metric.
    pub arguments: Vec<Vec<Vector>>,
    /// The name and the type of each column that it reads.
    pub types: Vec<(String, Kind)>,
}

/// An expression whose values can be read back as they would be shown.
pub struct Key {
    pub vector: Vector,
    kind: Kind,
    domain: Option<LargeStringArray>,
}

pub struct Compiler<'a> {
    /// The dataset's own table.
    table: &'a Table,
    /// The table on whose rows the vectors are evaluated, if not on those.
    related: Option<&'a Related>,
    /// By name, the derived columns that have been worked out.
    derived: BTreeMap<String, Stored>,
    /// The rows of the last of those. A cohort's count and its first date have the same.
    last_passing: Option<(Derived, Passing)>,
    text_bytes: usize,
}

/// A value for each person. With a domain, it is the place of a text there.
#[derive(Clone)]
struct Stored {
    values: Arc<Vec<f64>>,
    domain: Option<LargeStringArray>,
}

/// A column, by the table that has it and its position there.
struct Located<'a> {
    table: &'a Table,
    at: usize,
}

impl Program {
    pub fn new(plan: &TypedPlan, table: &Table) -> Result<Self, Refusal> {
        Compiler::new(table).program(plan)
    }

    /// For private mode, where nothing may fail for what the rows hold.
    pub fn without_limit(plan: &TypedPlan, table: &Table) -> Self {
        let program = Compiler {
            text_bytes: usize::MAX,
            ..Compiler::new(table)
        }
        .program(plan);
        program.unwrap_or_else(|_| unreachable!("no texts fill the address space"))
    }
}

impl Key {
    /// The key that the engine holds as `x`. NaN and infinity have none.
    pub fn decode(&self, x: f64) -> Option<Scalar> {
        Some(match (&self.domain, self.kind) {
            _ if is_null(x) => Scalar::Null,
            (Some(domain), Kind::Any) => loose_value(domain.value(x as usize)),
            (Some(domain), _) => Scalar::Text(domain.value(x as usize).into()),
            (None, Kind::Boolean) => Scalar::Boolean(x == 1.0),
            (None, _) => Scalar::Number(x.is_finite().then_some(x)?),
        })
    }
}

impl<'a> Compiler<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self {
            table,
            related: None,
            derived: BTreeMap::new(),
            last_passing: None,
            text_bytes: MAX_TEXT_BYTES,
        }
    }

    /// Compiles for the rows of a related table, if one is named.
    pub fn on(mut self, related: Option<&str>) -> Result<Self, Refusal> {
        self.related = related.map(|name| self.find(name)).transpose()?;
        Ok(self)
    }

    pub fn key(&mut self, expr: &Typed) -> Result<Key, Refusal> {
        let kind = expr.kind.unwrap_or(Kind::Number);
        if expr.is_text() {
            let Texts { domain, place } = self.texts(expr)?;
            return Ok(Key {
                vector: place,
                kind,
                domain: Some(domain),
            });
        }
        Ok(Key {
            vector: self.numbers(expr)?,
            kind,
            domain: None,
        })
    }

    fn program(mut self, plan: &TypedPlan) -> Result<Program, Refusal> {
        self = self.on(plan.source.table.as_deref())?;
        let mut filter = None;
        for test in &plan.filters {
            let test = self.numbers(test)?;
            filter = Some(match filter {
                Some(earlier) => Vector::Both(Box::new([earlier, test])),
                None => test,
            });
        }
        let keys = plan
            .keys
            .iter()
            .map(|key| self.key(key))
            .collect::<Result<_, _>>()?;
        let mut arguments = Vec::new();
        for own in &plan.arguments {
            let own = own.iter().map(|argument| Ok(self.key(argument)?.vector));
            arguments.push(own.collect::<Result<_, Refusal>>()?);
        }
        let fields = plan
            .columns
            .iter()
            .filter_map(|&at| self.table.schema.all().nth(at));
        let types = fields
            .map(|field| (field.name.clone(), field.kind))
            .collect();
        Ok(Program {
            plan: plan.source.clone(),
            rows: self.rows(),
            filter,
            only: None,
            keys,
            arguments,
            types,
        })
    }

    /// An expression that gives numbers or booleans.
    fn numbers(&mut self, expr: &Typed) -> Result<Vector, Refusal> {
        Ok(match &expr.node {
            Node::Constant(value) => Vector::Constant(as_number(value)),
            Node::Column(at) => {
                let Located { table, at } = self.locate(*at)?;
                self.read(table, &table.columns[at])
            }
            Node::Unary(op, operand) => Vector::Unary(*op, Box::new(self.numbers(operand)?)),
            Node::Arithmetic(op, pair) => Vector::Arithmetic(*op, self.pair(pair)?),
            Node::Compare(op, pair) => self.compare(*op, pair)?,
            Node::Truth(operand) => self.truth(operand)?,
            Node::Not(test) => Vector::Compare(
                Comparison::Equal,
                Box::new([self.numbers(test)?, Vector::Constant(0.0)]),
            ),
            Node::IsNull(operand) => Vector::IsNull(Box::new(self.key(operand)?.vector)),
            Node::Both(pair) => Vector::Both(self.pair(pair)?),
            Node::Either(pair) => Vector::Either(self.pair(pair)?),
            Node::And(pair) => Vector::And(self.pair(pair)?),
            Node::Or(pair) => Vector::Or(self.pair(pair)?),
            Node::Coalesce(pair) => Vector::Coalesce(self.pair(pair)?),
            Node::Choose(three) => {
                let [test, yes, no] = &**three;
                Vector::Choose(Box::new([
                    self.numbers(test)?,
                    self.numbers(yes)?,
                    self.numbers(no)?,
                ]))
            }
            Node::OneOf(members, operand) => self.one_of(members, operand)?,
            Node::AsNumber(operand) if operand.is_text() => self
                .texts(operand)?
                .numbers(|text| as_number(&loose_value(text))),
            Node::AsNumber(operand) => self.numbers(operand)?,
            Node::Parse(operand) if operand.kind == Some(Kind::Any) => {
                self.texts(operand)?.numbers(parse_cell)
            }
            Node::Parse(operand) => self.texts(operand)?.numbers(parse_number),
            Node::Text(op, operand) => self
                .texts(operand)?
                .numbers(|text| as_number(&op.apply(text))),
            Node::Date(op, date) => self.texts(date)?.numbers(|date| as_number(&op.apply(date))),
            Node::Elapsed(unit, ends) => self.elapsed(*unit, ends)?,
            Node::Derived(derived) => {
                let values = self.stored(derived)?.values;
                self.of_person(Vector::Stored(values))
            }
            Node::Chosen(derived) => {
                let places = self.per_person(derived, |_| Ok(Vector::Place))?;
                let chosen = self.of_person(Vector::Stored(places.into()));
                Vector::Compare(Comparison::Equal, Box::new([chosen, Vector::Place]))
            }
            Node::Join { .. } | Node::Keep(..) | Node::Birth(_) | Node::ToText(..) => {
                return Err(mistyped());
            }
        })
    }

    /// An expression that gives text, or only null.
    fn texts(&mut self, expr: &Typed) -> Result<Texts, Refusal> {
        let texts = match &expr.node {
            Node::Constant(Scalar::Text(text)) => return Ok(Texts::constant(text)),
            Node::Constant(Scalar::Null) => return Ok(Texts::null()),
            Node::Column(at) => {
                let Located { table, at } = self.locate(*at)?;
                self.read_texts(table, &table.columns[at])?
            }
            Node::Birth(at) => {
                let Located { table, at } = self.locate(*at)?;
                let birth = table.births.iter().find(|(own, _)| *own == at);
                self.read_texts(table, &birth.ok_or_else(mistyped)?.1)?
            }
            Node::Derived(derived) => {
                let Stored { values, domain } = self.stored(derived)?;
                Texts {
                    domain: domain.ok_or_else(mistyped)?,
                    place: self.of_person(Vector::Stored(values)),
                }
            }
            Node::Date(op, date) => self.texts(date)?.mapped(|date| op.apply(date).text()),
            Node::ToText(spelled, number) => {
                Texts::of_numbers(&self.numbers(number)?, self.rows(), |x| spelled.apply(x))
            }
            // A list of a million pseudonyms is not worth making again.
            Node::Choose(three) if three[2].kind.is_none() => {
                let Texts { domain, place } = self.texts(&three[1])?;
                let choice = [self.numbers(&three[0])?, place, Vector::Constant(NULL)];
                Texts {
                    domain,
                    place: Vector::Choose(Box::new(choice)),
                }
            }
            Node::Coalesce(pair) => {
                let (domain, pair) =
                    Texts::shared([self.texts(&pair[0])?, self.texts(&pair[1])?], false);
                Texts {
                    domain,
                    place: Vector::Coalesce(Box::new(pair)),
                }
            }
            Node::Choose(three) => {
                let [test, yes, no] = &**three;
                let (domain, [yes, no]) = Texts::shared([self.texts(yes)?, self.texts(no)?], false);
                Texts {
                    domain,
                    place: Vector::Choose(Box::new([self.numbers(test)?, yes, no])),
                }
            }
            Node::Text(op, operand) => self.texts(operand)?.mapped(|text| op.apply(text).text()),
            Node::Join { head, text, tail } => self
                .texts(text)?
                .mapped(|text| Some(format!("{head}{text}{tail}"))),
            Node::Keep(filter, operand) => {
                return Ok(self.texts(operand)?.keeping(|text| filter.keeps(text)));
            }
            _ => return Err(mistyped()),
        };
        let bytes = texts.domain.value_data().len() + 16 * texts.domain.len();
        let left = self.text_bytes.checked_sub(bytes);
        self.text_bytes = left.ok_or_else(|| {
            Refusal::LimitExceeded("the plan works on too much distinct text".into())
        })?;
        Ok(texts)
    }

    fn rows(&self) -> usize {
        self.related
            .map_or(self.table.rows, |related| related.table.rows)
    }

    fn find(&self, name: &str) -> Result<&'a Related, Refusal> {
        let mut tables = self.table.related.iter();
        tables
            .find(|related| related.name == name)
            .ok_or_else(mistyped)
    }

    /// A column that the present rows have, or that their people have.
    fn locate(&self, mut at: usize) -> Result<Located<'a>, Refusal> {
        let table = self.table;
        if at < table.columns.len() {
            return Ok(Located { table, at });
        }
        let own = self.related.ok_or_else(mistyped)?;
        let before = table
            .related
            .iter()
            .take_while(|other| other.name != own.name);
        let skipped: usize = before.map(|other| other.table.columns.len()).sum();
        at = at
            .checked_sub(table.columns.len() + skipped)
            .filter(|&at| at < own.table.columns.len())
            .ok_or_else(mistyped)?;
        Ok(Located {
            table: &own.table,
            at,
        })
    }

    fn read(&self, table: &Table, column: &Column) -> Vector {
        let vector = Vector::Column(column.clone());
        if std::ptr::eq(table, self.table) {
            return self.of_person(vector);
        }
        vector
    }

    fn read_texts(&self, table: &Table, column: &Column) -> Result<Texts, Refusal> {
        let Column::Texts(texts) = column else {
            return Err(mistyped());
        };
        Ok(Texts {
            domain: Column::dictionary(texts).clone(),
            place: self.read(table, column),
        })
    }

    /// A value of each person, on the present rows.
    fn of_person(&self, vector: Vector) -> Vector {
        match self.related {
            Some(related) => Vector::OfOwner(Arc::clone(&related.owners), Box::new(vector)),
            None => vector,
        }
    }

    fn stored(&mut self, derived: &TypedDerived) -> Result<Stored, Refusal> {
        let name = derived.source.name();
        if let Some(stored) = self.derived.get(name) {
            return Ok(stored.clone());
        }
        let mut domain = None;
        let values = self.per_person(derived, |compiler| {
            let Some(value) = &derived.value else {
                return Ok(Vector::Constant(1.0));
            };
            let key = compiler.key(value)?;
            domain = key
                .domain
                .filter(|_| derived.source.summary == Summary::First);
            Ok(key.vector)
        })?;
        let stored = Stored {
            values: values.into(),
            domain,
        };
        self.derived.insert(name.into(), stored.clone());
        Ok(stored)
    }

    /// Works out a derived column for every person, with `value` as what it sums up.
    fn per_person(
        &mut self,
        derived: &TypedDerived,
        value: impl FnOnce(&mut Self) -> Result<Vector, Refusal>,
    ) -> Result<Vec<f64>, Refusal> {
        let related = self.find(&derived.source.table)?;
        let outer = self.related.replace(related);
        let mut order = Vec::new();
        for (key, (_, direction)) in derived.order.iter().zip(&derived.source.order) {
            order.push((self.in_order(key)?, *direction));
        }
        let column = PerPerson {
            owners: &related.owners,
            summary: derived.source.summary,
            value: value(self)?,
            order,
        };
        let is_alike = |last: &Derived| {
            last.table == derived.source.table && last.filter == derived.source.filter
        };
        let passing = match self.last_passing.take() {
            Some((last, passing)) if is_alike(&last) => passing,
            _ => Passing::of(
                &self.numbers(&derived.filter)?,
                &related.owners,
                self.table.rows,
            ),
        };
        self.related = outer;
        let values = column.evaluate(&passing, self.table.rows);
        self.last_passing = Some((derived.source.clone(), passing));
        Ok(values)
    }

    /// Numbers that are in the order of an expression's values.
    fn in_order(&mut self, expr: &Typed) -> Result<Vector, Refusal> {
        if !expr.is_text() {
            return self.numbers(expr);
        }
        let texts = self.texts(expr)?;
        if self.is_date(expr) {
            return Ok(dates::in_order(texts));
        }
        let (_, [places, _]) = Texts::shared([texts, Texts::null()], true);
        Ok(places)
    }

    fn elapsed(&mut self, unit: Unit, [from, to]: &[Typed; 2]) -> Result<Vector, Refusal> {
        let ends = [self.texts(from)?, self.texts(to)?];
        let has_instants = unit.is_exact() && ends.iter().all(dates::has_zones);
        let by_clocks = dates::elapsed(unit, ends, |moment| unit.mark(moment));
        if !has_instants {
            return Ok(by_clocks);
        }
        let ends = [self.texts(from)?, self.texts(to)?];
        let by_instants = dates::elapsed(unit, ends, |moment| moment.instant);
        Ok(Vector::Coalesce(Box::new([by_instants, by_clocks])))
    }

    fn pair(&mut self, [a, b]: &[Typed; 2]) -> Result<Box<[Vector; 2]>, Refusal> {
        Ok(Box::new([self.numbers(a)?, self.numbers(b)?]))
    }

    fn compare(&mut self, op: Comparison, pair: &[Typed; 2]) -> Result<Vector, Refusal> {
        if !pair.iter().any(Typed::is_text) {
            return Ok(Vector::Compare(op, self.pair(pair)?));
        }
        let [a, b] = pair;
        match (fixed_date(a), fixed_date(b)) {
            (None, Some(fixed)) if self.may_be_date(a) => {
                return Ok(dates::against(self.texts(a)?, op, fixed));
            }
            (Some(fixed), None) if self.may_be_date(b) => {
                return Ok(dates::against(self.texts(b)?, op.mirrored(), fixed));
            }
            (None, None) if self.is_date(a) && self.is_date(b) => {
                return self.compare_dates(op, pair);
            }
            _ => {}
        }
        if let (Node::Constant(Scalar::Text(word)), false) = (&b.node, op.orders()) {
            let is_wanted = op == Comparison::Equal;
            return Ok(self
                .texts(a)?
                .numbers(|text| flag((text == word) == is_wanted)));
        }
        let (_, places) =
            Texts::shared([self.texts(&pair[0])?, self.texts(&pair[1])?], op.orders());
        Ok(Vector::Compare(op, Box::new(places)))
    }

    fn compare_dates(&mut self, op: Comparison, [a, b]: &[Typed; 2]) -> Result<Vector, Refusal> {
        let mut test = Vector::Constant(NULL);
        for scale in dates::SCALES.into_iter().rev() {
            let left = dates::on_scale(self.texts(a)?, scale);
            let right = dates::on_scale(self.texts(b)?, scale);
            let finer = Vector::Compare(op, Box::new([left, right]));
            test = Vector::Coalesce(Box::new([finer, test]));
        }
        Ok(test)
    }

    /// Whether `expr` gives only whole dates, or null.
    fn is_date(&self, expr: &Typed) -> bool {
        match &expr.node {
            Node::Column(at) => {
                let field = self.table.schema.all().nth(*at);
                field.is_some_and(|field| field.kind == Kind::Date)
            }
            Node::Date(op, _) => op.gives_a_date(),
            Node::ToText(spelled, _) => *spelled == Spelled::Date,
            Node::Derived(derived) => derived.value.iter().any(|value| self.is_date(value)),
            Node::Constant(value) => *value == Scalar::Null || fixed_date(expr).is_some(),
            Node::Keep(TextFilter::Dates, _) => true,
            Node::Keep(_, operand) => self.is_date(operand),
            Node::Coalesce(pair) => pair.iter().all(|side| self.is_date(side)),
            Node::Choose(three) => three[1..].iter().all(|side| self.is_date(side)),
            _ => false,
        }
    }

    fn may_be_date(&self, expr: &Typed) -> bool {
        expr.kind == Some(Kind::Any) || self.is_date(expr)
    }

    fn truth(&mut self, operand: &Typed) -> Result<Vector, Refusal> {
        Ok(match operand.kind {
            Some(Kind::Boolean) => self.numbers(operand)?,
            Some(Kind::Text) => {
                let filled = self
                    .texts(operand)?
                    .numbers(|text| flag(TextFilter::NotEmpty.keeps(text)));
                Vector::Coalesce(Box::new([filled, Vector::Constant(0.0)]))
            }
            Some(Kind::Any) => self
                .texts(operand)?
                .numbers(|text| flag(TextFilter::Truthy.keeps(text))),
            _ => Vector::Truthy(Box::new(self.numbers(operand)?)),
        })
    }

    fn one_of(&mut self, members: &[Scalar], operand: &Typed) -> Result<Vector, Refusal> {
        let listed: BTreeSet<_> = members.iter().collect();
        let found = if operand.is_text() {
            let is_loose = operand.kind == Some(Kind::Any);
            let mut moments = Vec::new();
            if self.may_be_date(operand) {
                moments.extend(
                    members
                        .iter()
                        .filter_map(|member| Moment::parse(&member.text()?)),
                );
            }
            self.texts(operand)?.numbers(|text| {
                flag(
                    listed.contains(&Scalar::Text(text.into()))
                        || dates::is_at(text, &moments)
                        || (is_loose && listed.contains(&loose_value(text))),
                )
            })
        } else {
            let bits: BTreeSet<_> = members
                .iter()
                .map(|member| identity(as_number(member)))
                .collect();
            Vector::OneOf(bits.into_iter().collect(), Box::new(self.numbers(operand)?))
        };
        if listed.contains(&Scalar::Null) {
            return Ok(Vector::Coalesce(Box::new([found, Vector::Constant(1.0)])));
        }
        Ok(found)
    }
}

fn fixed_date(expr: &Typed) -> Option<Moment> {
    match &expr.node {
        Node::Constant(Scalar::Text(text)) => Moment::parse(text),
        _ => None,
    }
}

fn parse_cell(cell: &str) -> f64 {
    match loose_value(cell) {
        Scalar::Text(text) => parse_number(&text),
        other => as_number(&other),
    }
}

fn mistyped() -> Refusal {
    Refusal::fault("a plan was checked against another schema than its table's")
}
