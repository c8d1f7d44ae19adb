//! The rows that a condition names, and the values of an expression, on one table. All agents share
//! what is kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use arrow_array::Float64Array;
use lru::LruCache;
use rayon::prelude::*;
use roaring::{MultiOps, RoaringBitmap};

use super::literal::{Condition, Id, Literal, Split, forget_positions, id_of};
use super::people::{People, Witness};
use super::resolution::Resolution;
use crate::base::error::Error;
use crate::base::schema::{Kind, Scalar, Schema};
use crate::base::util::lock;
use crate::node::engine::scan::pieces;
use crate::node::engine::vector::{BATCH, Vector};
use crate::node::engine::{Compiler, Key};
use crate::node::refusal::Refusal;
use crate::node::table::{Column, Table};
use crate::query::{Checker, Comparison, Expr, Op, Unary};
use crate::stats::{NULL, bins, identity, is_null};

const MAX_CACHED_BYTES: usize = 512 << 20;
/// The different values of one group key, in the whole table.
const MAX_LEVELS: usize = 200_000;
/// The rows of one container of a bitmap.
const CHUNK: usize = 1 << 16;

pub type Rows = Arc<RoaringBitmap>;
pub type Levels = BTreeMap<Scalar, Rows>;

pub struct Sets {
    /// The table whose rows these are.
    pub table: Arc<Table>,
    /// Its name, if it is a related table.
    pub name: Option<String>,
    /// The dataset's own table, which holds the related ones.
    dataset: Arc<Table>,
    /// Only the sets of the dataset's own table have these.
    related: Vec<Sets>,
    people: OnceLock<People>,
    cache: Arc<Mutex<Cache>>,
    /// If its rows are one site's part of a joined table.
    joined: Option<JoinedFacts>,
}

/// What the rules would otherwise read off the rows, before they make any check.
#[derive(Clone, Default)]
pub struct JoinedFacts {
    /// The columns that lack no value.
    pub complete: BTreeSet<String>,
    /// Of each column of numbers, by the id of its values.
    pub resolutions: HashMap<Id, Resolution>,
    /// As in [`Values`], by their ids.
    pub few: HashMap<Id, Option<Vec<f64>>>,
}

/// A condition with its rows.
#[derive(Clone)]
pub struct Subset {
    /// In the order of their ids, each once.
    pub literals: Condition,
    pub id: Id,
    pub rows: Rows,
}

/// An expression's value on each row. Where it is null, that is any number or none.
pub struct Values {
    pub id: Id,
    pub numbers: Float64Array,
    /// The largest size of a finite one.
    pub largest: f64,
    /// Its values, if the table has no more than two.
    pub few: Option<Vec<f64>>,
    /// The rows on which it is NaN or infinite.
    pub faulty: RoaringBitmap,
}

struct Cache {
    entries: LruCache<Id, (usize, Cached)>,
    bytes: usize,
}

#[derive(Clone)]
enum Cached {
    Rows(Rows),
    Levels(Arc<Levels>),
    Values(Arc<Values>),
    Resolution(Resolution),
}

impl JoinedFacts {
    /// Whether every row is known to pass a literal that is no test.
    pub fn holds_everywhere(&self, literal: &Literal) -> bool {
        let column = literal.split().expr().column();
        let is_complete = column.is_some_and(|name| self.complete.contains(name));
        is_complete && literal.levels() == [Scalar::Boolean(true)]
    }
}

impl Values {
    #[inline]
    pub fn at(&self, row: u32) -> f64 {
        self.numbers.value(row as usize)
    }

    pub fn on(&self, rows: &[u32]) -> Vec<f64> {
        let values = rows.iter().map(|row| self.numbers.value(*row as usize));
        values.collect()
    }
}

impl Sets {
    pub fn new(table: Arc<Table>) -> Self {
        let related = table.related.iter().map(|related| Self {
            name: Some(related.name.clone()),
            dataset: Arc::clone(&table),
            ..Self::new(Arc::clone(&related.table))
        });
        Self {
            name: None,
            related: related.collect(),
            dataset: Arc::clone(&table),
            table,
            people: OnceLock::new(),
            cache: Arc::new(Mutex::new(Cache {
                entries: LruCache::unbounded(),
                bytes: 0,
            })),
            joined: None,
        }
    }

    /// The sets of a related table, or with none named these themselves.
    pub fn of(&self, table: Option<&str>) -> Result<&Self, Refusal> {
        let mut all = [self].into_iter().chain(&self.related);
        let found = all.find(|sets| sets.name.as_deref() == table);
        Ok(found.ok_or_else(|| Error::invalid("the dataset has no such table"))?)
    }

    /// That of the whole dataset.
    pub fn schema(&self) -> &Schema {
        &self.dataset.schema
    }

    /// For each row of a related table, the row of its person.
    pub fn owners(&self) -> Option<&[u32]> {
        let mut related = self.dataset.related.iter();
        let own = related.find(|related| Some(&related.name) == self.name.as_ref());
        own.map(|related| &*related.owners)
    }

    fn compiler(&self) -> Result<Compiler<'_>, Refusal> {
        Compiler::new(&self.dataset).on(self.name.as_deref())
    }

    /// The same rows, as a part of a table with these facts.
    pub fn joined(&self, facts: JoinedFacts, witness: Witness) -> Self {
        Self {
            table: Arc::clone(&self.table),
            name: None,
            dataset: Arc::clone(&self.dataset),
            related: Vec::new(),
            people: self.people().witnessed(witness).into(),
            cache: Arc::clone(&self.cache),
            joined: Some(facts),
        }
    }

    /// If so, no check may be skipped for what these rows alone are like.
    pub fn is_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// The values of `expr`, if the table has no more than two.
    pub fn few(&self, expr: &Expr) -> Result<Option<Vec<f64>>, Refusal> {
        let values = self.values(expr)?;
        match &self.joined {
            Some(facts) => facts.few.get(&values.id).cloned().ok_or_else(not_pooled),
            None => Ok(values.few.clone()),
        }
    }

    /// `expr` as a statistic of numbers reads it: a boolean is 0 or 1, and a word among numbers is
    /// null.
    pub fn as_number(&self, expr: &Expr) -> Expr {
        if self.kind_of(expr) == Some(Kind::Number) {
            return expr.clone();
        }
        let negated = Expr::new(Op::Unary(Unary::Negate), vec![expr.clone()]);
        Expr::new(Op::Unary(Unary::Negate), vec![negated])
    }

    pub fn people(&self) -> &People {
        self.people.get_or_init(|| People::of(&self.table))
    }

    pub fn subset(&self, condition: impl IntoIterator<Item = Literal>) -> Result<Subset, Refusal> {
        let mut literals = Vec::new();
        for literal in condition {
            // Where a value is never missing, saying so would only give one set a second name.
            if literal.is_a_test() || !self.holds_everywhere(&literal)? {
                literals.push(literal);
            }
        }
        literals.sort_by_key(Literal::id);
        literals.dedup_by_key(|literal| literal.id());
        let mut id = id_of(&literals.iter().map(Literal::id).collect::<Vec<_>>());
        if let Some(table) = &self.name {
            id = id_of(&(table, id));
        }
        let rows = match (&literals[..], self.cached(id)) {
            ([only], _) => self.rows_of(only)?,
            (_, Some(Cached::Rows(rows))) => rows,
            ([], _) => self.keep_rows(id, self.all()),
            (several, _) => {
                let each = several
                    .iter()
                    .map(|literal| self.rows_of(literal))
                    .collect::<Result<Vec<_>, _>>()?;
                self.keep_rows(id, each.iter().map(Arc::as_ref).intersection())
            }
        };
        Ok(Subset { literals, id, rows })
    }

    pub fn subsets(&self, conditions: Vec<Condition>) -> Result<Vec<Subset>, Refusal> {
        conditions.into_iter().map(|it| self.subset(it)).collect()
    }

    pub fn rows_of(&self, literal: &Literal) -> Result<Rows, Refusal> {
        if let Some(Cached::Rows(rows)) = self.cached(literal.id()) {
            return Ok(rows);
        }
        let levels = self.levels(literal.split())?;
        let rows = match literal.levels() {
            [only] => levels.get(only).cloned().unwrap_or_default(),
            several => Arc::new(
                several
                    .iter()
                    .filter_map(|level| levels.get(level))
                    .map(Arc::as_ref)
                    .union(),
            ),
        };
        self.keep(
            literal.id(),
            bytes_of(&rows),
            Cached::Rows(Arc::clone(&rows)),
        );
        Ok(rows)
    }

    /// The rows at each level. A row whose value is NaN or infinite is at none.
    pub fn levels(&self, split: &Split) -> Result<Arc<Levels>, Refusal> {
        let id = id_of(&split.clone().without_positions());
        if let Some(Cached::Levels(levels)) = self.cached(id) {
            return Ok(levels);
        }
        let mut checker = Checker::new(self.schema());
        let mut compiler = self.compiler()?;
        let levels = match split {
            Split::Value(expr) => self.by_value(&compiler.key(&checker.value(expr)?)?)?,
            Split::Truth(expr) => self.by_truth(&compiler.key(&checker.test(expr)?)?.vector),
            Split::Presence(expr) => self.by_presence(expr)?,
            Split::Bins(expr, edges) => {
                let vector = compiler.key(&checker.number(expr)?)?.vector;
                let bin = |x: f64| {
                    if x.is_finite() {
                        bins::find(edges, x) as f64
                    } else {
                        NULL
                    }
                };
                let found =
                    self.sorted(|rows| vector.evaluate(rows).into_iter().map(bin).collect())?;
                let bins = found.into_iter().filter(|(bin, _)| !is_null(*bin));
                bins.map(|(bin, rows)| (Scalar::Number(bin), Arc::new(rows)))
                    .collect()
            }
        };
        let levels = Arc::new(levels);
        self.keep(
            id,
            levels.values().map(|rows| bytes_of(rows)).sum(),
            Cached::Levels(Arc::clone(&levels)),
        );
        Ok(levels)
    }

    pub fn values(&self, expr: &Expr) -> Result<Arc<Values>, Refusal> {
        let mut expr = self.without_needless_conversion(expr).clone();
        forget_positions(&mut expr);
        let id = id_of(&expr);
        if let Some(Cached::Values(values)) = self.cached(id) {
            return Ok(values);
        }
        let typed = Checker::new(self.schema()).number(&expr)?;
        let mut faulty = RoaringBitmap::new();
        let (numbers, bytes) = match self.compiler()?.key(&typed)?.vector {
            Vector::Column(Column::Numbers(numbers)) => (numbers, 0),
            vector => {
                let batches: Vec<_> = pieces(0..self.table.rows, BATCH).collect();
                let numbers: Vec<_> = batches
                    .into_par_iter()
                    .flat_map_iter(|rows| vector.evaluate(rows))
                    .collect();
                for (row, x) in (0..).zip(&numbers) {
                    if !x.is_finite() && !is_null(*x) {
                        faulty.insert(row);
                    }
                }
                (numbers.into(), 8 * self.table.rows)
            }
        };
        let finite = numbers
            .values()
            .par_iter()
            .map(|x| if x.is_finite() { x.abs() } else { 0.0 });
        let values = Arc::new(Values {
            id,
            largest: finite.reduce(|| 0.0, f64::max),
            few: few(&numbers),
            faulty,
            numbers,
        });
        self.keep(id, bytes, Cached::Values(Arc::clone(&values)));
        Ok(values)
    }

    pub fn resolution(&self, value: &Expr) -> Result<Resolution, Refusal> {
        let values = self.values(value)?;
        if let Some(facts) = &self.joined {
            // Only bare columns are pooled. Nothing passes for balanced beside any other value.
            let pooled = facts.resolutions.get(&values.id);
            return Ok(pooled.copied().unwrap_or(Resolution::NONE));
        }
        let id = id_of(&("resolution", values.id));
        if let Some(Cached::Resolution(resolution)) = self.cached(id) {
            return Ok(resolution);
        }
        let resolution = Resolution::of(&values.numbers);
        self.keep(id, 0, Cached::Resolution(resolution));
        Ok(resolution)
    }

    /// The rows whose value in a column is that of fewer than `least` people. Where the values are
    /// too many to list, that is taken to be all.
    pub fn with_rare_values(&self, column: &str, least: u64) -> Rows {
        let id = id_of(&("rare", column, least));
        if let Some(Cached::Rows(rows)) = self.cached(id) {
            return rows;
        }
        let rows = match self.levels(&Split::Value(Expr::of_column(column))) {
            Ok(levels) => (levels.iter())
                .filter(|(level, rows)| {
                    **level != Scalar::Null && self.people().are_few(least, rows)
                })
                .map(|(_, rows)| &**rows)
                .union(),
            Err(_) => self.all(),
        };
        self.keep_rows(id, rows)
    }

    pub fn holds_everywhere(&self, literal: &Literal) -> Result<bool, Refusal> {
        Ok(match &self.joined {
            Some(facts) => facts.holds_everywhere(literal),
            None => self.rows_of(literal)?.len() == self.table.rows as u64,
        })
    }

    fn all(&self) -> RoaringBitmap {
        let mut all = RoaringBitmap::new();
        all.insert_range(0..self.table.rows as u32);
        all
    }

    fn without_needless_conversion<'a>(&self, expr: &'a Expr) -> &'a Expr {
        match (&expr.op, &expr.operands[..]) {
            (Op::ToNumber, [operand]) if self.kind_of(operand) == Some(Kind::Number) => operand,
            _ => expr,
        }
    }

    fn kind_of(&self, expr: &Expr) -> Option<Kind> {
        Some(self.schema().field(expr.column()?)?.kind)
    }

    fn by_value(&self, key: &Key) -> Result<Levels, Refusal> {
        let mut levels = Levels::new();
        for (value, rows) in self.sorted(|rows| key.vector.evaluate(rows))? {
            if let Some(level) = key.decode(value) {
                *Arc::make_mut(levels.entry(level).or_default()) |= rows;
            }
        }
        Ok(levels)
    }

    fn by_presence(&self, expr: &Expr) -> Result<Levels, Refusal> {
        let own = expr
            .column()
            .and_then(|name| self.table.schema.position(name));
        if own.is_some_and(|at| self.table.columns[at].nulls() == 0) {
            return Ok([(Scalar::Boolean(true), Arc::new(self.all()))].into());
        }
        let null = Expr::new(Op::Constant(Scalar::Null), Vec::new());
        let is_present = Expr::new(Op::Compare(Comparison::NotEqual), vec![expr.clone(), null]);
        let test = Checker::new(self.schema()).test(&is_present)?;
        Ok(self.by_truth(&self.compiler()?.key(&test)?.vector))
    }

    /// Most splits are tests, whose bits are packed with no table of levels.
    fn by_truth(&self, test: &Vector) -> Levels {
        let chunks: Vec<_> = pieces(0..self.table.rows, CHUNK).collect();
        let packed = chunks.into_par_iter().map(|chunk| {
            let mut bits = [Vec::with_capacity(CHUNK / 8), Vec::with_capacity(CHUNK / 8)];
            for rows in pieces(chunk.clone(), BATCH) {
                let truths = test.evaluate(rows);
                bits[0].extend(truths.chunks(8).map(|eight| byte_where(eight, 0.0)));
                bits[1].extend(truths.chunks(8).map(|eight| byte_where(eight, 1.0)));
            }
            bits.map(|bits| RoaringBitmap::from_lsb0_bytes(chunk.start as u32, &bits))
        });
        let (falses, trues): (Vec<_>, Vec<_>) = packed.map(|[no, yes]| (no, yes)).unzip();
        let (falses, trues) = (falses.union(), trues.union());
        let nulls = self.all() - &falses - &trues;
        let levels = [
            (Scalar::Boolean(false), falses),
            (Scalar::Boolean(true), trues),
            (Scalar::Null, nulls),
        ];
        levels
            .into_iter()
            .map(|(level, rows)| (level, Arc::new(rows)))
            .collect()
    }

    /// The rows of each value that `evaluate` gives.
    fn sorted(
        &self,
        evaluate: impl Fn(Range<usize>) -> Vec<f64> + Sync,
    ) -> Result<Vec<(f64, RoaringBitmap)>, Refusal> {
        type ByValue<T> = HashMap<u64, T, foldhash::fast::RandomState>;
        let chunks: Vec<_> = pieces(0..self.table.rows, CHUNK).collect();
        let mut found = ByValue::<RoaringBitmap>::default();
        for wave in chunks.chunks(16) {
            let parts = wave.par_iter().map(|chunk| {
                let mut own = ByValue::<Vec<u32>>::default();
                for (row, x) in chunk.clone().zip(evaluate(chunk.clone())) {
                    own.entry(identity(x)).or_default().push(row as u32);
                }
                own.into_iter()
                    .map(|(value, rows)| (value, RoaringBitmap::from_iter(rows)))
                    .collect::<Vec<_>>()
            });
            for (value, rows) in parts.collect::<Vec<_>>().into_iter().flatten() {
                *found.entry(value).or_default() |= rows;
            }
            if found.len() > MAX_LEVELS {
                return Err(Refusal::TooManyGroups(MAX_LEVELS));
            }
        }
        Ok(found
            .into_iter()
            .map(|(value, rows)| (f64::from_bits(value), rows))
            .collect())
    }

    fn cached(&self, id: Id) -> Option<Cached> {
        lock(&self.cache)
            .entries
            .get(&id)
            .map(|(_, cached)| cached.clone())
    }

    fn keep_rows(&self, id: Id, rows: RoaringBitmap) -> Rows {
        let rows = Arc::new(rows);
        self.keep(id, bytes_of(&rows), Cached::Rows(Arc::clone(&rows)));
        rows
    }

    fn keep(&self, id: Id, bytes: usize, cached: Cached) {
        let bytes = bytes + 128;
        let mut cache = lock(&self.cache);
        let replaced = cache.entries.put(id, (bytes, cached));
        cache.bytes = cache.bytes + bytes - replaced.map_or(0, |(bytes, _)| bytes);
        while cache.bytes > MAX_CACHED_BYTES
            && let Some((_, (bytes, _))) = cache.entries.pop_lru()
        {
            cache.bytes -= bytes;
        }
    }
}

fn not_pooled() -> Refusal {
    Refusal::fault("the rules need a fact of the joined table that was not pooled")
}

pub fn bytes_of(rows: &RoaringBitmap) -> usize {
    rows.serialized_size() + 128
}

#[inline(always)]
fn byte_where(eight: &[f64], wanted: f64) -> u8 {
    eight
        .iter()
        .enumerate()
        .fold(0, |byte, (bit, x)| byte | u8::from(*x == wanted) << bit)
}

fn few(numbers: &Float64Array) -> Option<Vec<f64>> {
    let mut found = Vec::new();
    for x in numbers.iter().flatten().filter(|x| !is_null(*x)) {
        if !found.contains(&x) {
            found.push(x);
        }
        if found.len() > 2 || !x.is_finite() {
            return None;
        }
    }
    Some(found)
}
