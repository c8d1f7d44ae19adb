//! Takes one plan through its totals, in their fixed order, to the joined table's answer.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::super::literal::id_of;
use super::super::outline::{Outline, Value};
use super::super::ruling::Withheld;
use super::super::sets::Sets;
use super::super::tape::Recording;
use super::facts::{ColumnQuestions, FlagQuestion, Known, Own, TableFacts, TableQuestions};
use super::keys::{Source, sources};
use super::levels::Buckets;
use super::lines::{Lines, Survey};
use super::memory::{Entry, Memory, Note, Notes};
use super::ranks::{STEPS, Search};
use super::room::Room;
use super::samples::{Sample, Steering};
use super::spans::{Listing, Spans};
use super::spellings;
use super::states::{States, room_for};
use super::survey::{Group, survey};
use super::verdict::{Evidence, GroupVerdict, Pass, Vetoes};
use crate::base::consortium::Consortium;
use crate::base::error::{Error, Result};
use crate::node::engine::Program;
use crate::node::refusal::Refusal;
use crate::protocol::sums::{Batch, Candidate, CandidateCell, Element, Totals};
use crate::query::{Expr, Plan, TypedPlan};
use crate::stats::{self, Output, Partial, RestsOn, State, registry};

/// One plan, as one site has it.
pub struct Inquiry<'a> {
    pub plan: &'a TypedPlan,
    pub own: Own<'a>,
    pub consortium: &'a Consortium,
    /// The rules apply unless every site trusts the agent.
    pub is_trusted: bool,
    /// For each pass over the rows.
    pub time: Duration,
}

/// What the rules have decided. Nothing that follows from it may leave before its notes are stored.
pub struct Decided {
    pub notes: Notes,
    groups: Vec<Group>,
    /// For each metric, in the answer.
    rooms: Vec<usize>,
    is_under_rules: bool,
    most_rows: u64,
    judged: Judged,
}

/// What the first totals settle.
struct Opening<'a> {
    table: TableFacts,
    /// There is none for an agent that every site trusts.
    outline: Option<Outline>,
    past: &'a [Entry],
}

/// The verdict on each group, with the totals that the answer needs too.
struct Judged {
    verdicts: Vec<GroupVerdict>,
    sizes: Totals,
    last: Totals,
}

/// Refuses, with no row, a plan that the sites cannot sum or that the rules cannot judge.
pub fn check_plan(plan: &Plan, sets: &Sets, is_trusted: bool) -> Result<()> {
    if plan.table.is_some() || !plan.derived().is_empty() {
        return Err(Error::invalid(
            "a consortium answers only of its dataset's own table, and not of related tables",
        ));
    }
    let person = sets.table.person.map(|at| &sets.schema().0[at].name[..]);
    for (metric, statistic) in plan.metrics.iter().zip(registry::of(plan)?) {
        let counts_people = || person.is_some() && metric.arguments[0].column() == person;
        let why = match statistic.rests_on(&metric.measure) {
            RestsOn::DistinctValues if !counts_people() => {
                "different values, other than people with no test inside the count. Put a test in \
                 the filter, or group by the value and count the groups"
            }
            RestsOn::Knots => "values in order. Ask for quantiles",
            _ => continue,
        };
        let name = &metric.name;
        return Err(Error::invalid(format!(
            "`{name}`: a consortium cannot pool {why}"
        )));
    }
    if is_trusted {
        return Ok(());
    }
    let outline = Outline::of(plan, sets.schema()).map_err(|obstacle| {
        Error::invalid(format!(
            "{obstacle}. No steward sees a consortium's answer, so it cannot wait for a review"
        ))
    })?;
    if let Some(column) = outline
        .ages
        .first()
        .and_then(|age| age.columns().pop_first())
    {
        return Err(Error::invalid(format!(
            "a consortium cannot judge an age on a fixed day. Take the time from `{column}` to \
             another column of dates"
        )));
    }
    for (name, key) in &plan.keys {
        if sources(key, sets)
            .iter()
            .any(|it| matches!(it, Source::Tunable(_)))
        {
            return Err(Error::invalid(format!(
                "the sites of a consortium cannot list the values of the key `{name}`. Group by a \
                 column, a slice of its text, a round band such as floor(age / 10), a test, or \
                 constants that tests choose among"
            )));
        }
    }
    Ok(())
}

pub fn decide(
    inquiry: &Inquiry,
    memory: &Memory,
    known: &mut Known,
    room: &mut Room,
) -> Result<Decided, Refusal> {
    let Inquiry { own, time, .. } = inquiry;
    let plan = &inquiry.plan.source;
    let opening = open(inquiry, memory, known, room)?;
    let outline = opening.outline.as_ref();
    let rooms = plan.metrics.iter().zip(registry::of(plan)?);
    let rooms: Vec<_> = rooms.map(|(metric, it)| room_for(metric, it)).collect();
    let deadline = Instant::now() + *time;
    let (mut groups, recording) = survey(plan, outline, (own, known), &rooms, deadline)?;
    let (judged, notes) = judge(inquiry, &opening, &mut groups, recording, known, room)?;
    Ok(Decided {
        notes,
        groups,
        rooms,
        is_under_rules: outline.is_some(),
        most_rows: opening.table.most_rows,
        judged,
    })
}

impl Decided {
    /// The groups that may be in the answer.
    pub fn candidates(&self) -> Vec<Candidate> {
        let groups = self.groups.iter();
        groups.map(|group| candidate(group, &self.rooms)).collect()
    }

    /// Pools the states of the cells that may be shown. The number of a fit's rounds tells whether
    /// it is one of those, so this comes after the note is stored.
    pub fn answer(&self, inquiry: &Inquiry, room: &mut Room) -> Result<Partial, Refusal> {
        let program = Program::new(inquiry.plan, &inquiry.own.sets.table)?;
        let mut answer = shape(&program);
        let states = States {
            program,
            statistics: registry::of(&inquiry.plan.source)?,
            shape: &answer,
            groups: &self.groups,
            verdicts: &self.judged.verdicts,
            own: &inquiry.own,
            time: inquiry.time,
            room,
        };
        let states = states.pool(self.is_under_rules)?;
        answer.under_rules = self.is_under_rules;
        for (judged, states) in self.groups.iter().zip(&self.judged.verdicts).zip(states) {
            answer.groups.extend(shown(inquiry, self, judged, states)?);
        }
        Ok(answer)
    }
}

/// Agrees on the agent's past, on the facts of the plan's columns, and on the values of its keys.
fn open<'a>(
    inquiry: &Inquiry,
    memory: &'a Memory,
    known: &mut Known,
    room: &mut Room,
) -> Result<Opening<'a>, Refusal> {
    let (own, plan) = (&inquiry.own, &inquiry.plan.source);
    let outline = Outline::of(plan, own.sets.schema()).ok();
    let mut batch = Batch::default();
    let mut ends = vec![Element::ZERO; 2 * room.sum.sites()];
    ends[2 * room.sum.place()..][..2].copy_from_slice(&memory.ends());
    let ends = batch.words(ends);
    let distrust = batch.flag(!inquiry.is_trusted);
    let table = TableQuestions::ask(own, &mut batch);
    let mut columns = Vec::new();
    for name in plan
        .columns()
        .into_iter()
        .filter(|it| !known.has_column(it))
    {
        columns.push(ColumnQuestions::ask(name, own, room, &mut batch)?);
    }
    let mut counted = Vec::new();
    for labels in spellings::read_by(plan, &own.sets.table) {
        if !known.spelled_alike.contains(&labels) {
            counted.push(spellings::Counted::ask(labels, own.sets, room, &mut batch)?);
        }
    }
    let mut asked = BTreeSet::new();
    let mut flags = Vec::new();
    for expr in outline.iter().flat_map(values_of_one_column) {
        let values = own.sets.values(expr)?;
        if !known.facts.few.contains_key(&values.id) && asked.insert(values.id) {
            flags.push(FlagQuestion::ask(values, &mut batch));
        }
    }
    let mut buckets = Vec::new();
    for source in plan.keys.iter().flat_map(|(_, key)| sources(key, own.sets)) {
        if let Some(split) = source.split()
            && !known.levels.contains_key(&id_of(&split))
            && asked.insert(id_of(&split))
        {
            buckets.push(Buckets::ask(&split, own, room, &mut batch)?);
        }
    }
    let totals = room.pool(batch)?;

    for column in columns {
        column.read(&totals, known);
    }
    for name in plan.columns() {
        known.check_column(name, inquiry.consortium)?;
    }
    let mut opening = Opening {
        table: table.read(&totals),
        outline: None,
        past: &[],
    };
    if totals.any(distrust) {
        opening.outline = Some(outline.ok_or(Refusal::Unavailable)?);
        opening.past = memory.agreed(totals.words(ends), inquiry.consortium)?;
    }
    let mut batch = Batch::default();
    let flags = flags.into_iter();
    let flags: Vec<_> = flags
        .map(|it| it.follow_up(&totals, room, &mut batch))
        .collect();
    let mut labels = Vec::new();
    for buckets in buckets {
        labels.push(buckets.follow_up(&totals, own.min_cell, &mut batch)?);
    }
    let mut sketches = Vec::new();
    for column in counted {
        sketches.push(column.follow_up(&totals, &mut batch)?);
    }
    let totals = room.pool(batch)?;

    for sketch in sketches {
        known.spelled_alike.insert(sketch.check(&totals)?);
    }
    for read in flags {
        read(&totals, known);
    }
    for labels in labels {
        labels.read(&totals, own.min_cell, known)?;
    }
    Ok(opening)
}

/// Pools what the recorded checks need, and goes through them twice: to find the sums that would be
/// told, and again once each site has held those against its own people.
fn judge(
    Inquiry {
        own, consortium, ..
    }: &Inquiry,
    opening: &Opening,
    groups: &mut [Group],
    mut recording: Recording,
    known: &mut Known,
    room: &mut Room,
) -> Result<(Judged, Notes), Refusal> {
    let Opening { table, past, .. } = *opening;
    let (people, min_cell) = (own.sets.people(), own.min_cell);
    let enough_rows = min_cell * table.most_rows;
    let mut batch = std::mem::take(&mut recording.batch);
    let fits = std::mem::take(&mut recording.fits).into_iter();
    let mut fits: Vec<_> = fits.map(|fit| Steering::ask(fit, &mut batch)).collect();
    let mut listing = Listing::ask(&recording.sums, past, own.sets, (known, table), &mut batch)?;
    let mut cuts = Survey::ask(&recording.cuts, past, (own, table), room, &mut batch)?;
    let mut samples = Vec::new();
    for spread in &recording.samples {
        samples.push(Sample::ask(spread, people, min_cell, table, &mut batch));
    }
    let sizes = room.pool(batch)?;

    let mut batch = Batch::default();
    listing.read(&sizes, people, known);
    cuts.follow_up(
        &sizes,
        own,
        enough_rows.max(3 * table.most_rows),
        &mut batch,
    );
    for sample in &mut samples {
        sample.follow_up(&sizes, people, &mut batch);
    }
    let mut searches = searches(groups, &sizes);
    for search in &mut searches {
        search.ask_for_bins(&mut batch);
    }
    let shares = room.pool(batch)?;

    cuts.read(&shares);
    let mut batch = finish_searches(searches, &shares, own, enough_rows, room)?;
    for sample in &mut samples {
        sample.ask_for_vetoes(&shares, &mut batch);
    }
    for fit in &mut fits {
        fit.ask_for_vetoes(&sizes, people, &mut batch);
    }
    let known = &*known;
    let mut evidence = Evidence {
        recording: &recording,
        sizes: &sizes,
        table,
        min_cell,
        is_under_rules: opening.outline.is_some(),
        vetoes: None,
    };
    let spans = Spans::new(&listing, past, (known, table), min_cell, None);
    let lines = || Lines::new(&cuts, table, min_cell, consortium.site_figures);
    let mut first = Pass::new(evidence, spans, lines(), past);
    first.judge(groups);
    let cleared = first.spans.ask_for_vetoes(people, &mut batch);
    let last = room.pool(batch)?;

    let cleared = cleared(&last);
    evidence.vetoes = Some(Vetoes {
        totals: &last,
        samples: &samples,
        fits: &fits,
    });
    let spans = Spans::new(&listing, past, (known, table), min_cell, Some(&cleared));
    let mut second = Pass::new(evidence, spans, lines(), past);
    let verdicts = second.judge(groups);
    let mut note = Note::new(past, consortium, table.version);
    second.write(&mut note);
    let notes = note.finished(past, room.key("note", 0).bytes());
    Ok((
        Judged {
            verdicts,
            sizes,
            last,
        },
        notes,
    ))
}

fn searches<'a>(groups: &'a mut [Group], sizes: &Totals) -> Vec<&'a mut Search> {
    let mut searches = Vec::new();
    for cell in groups.iter_mut().flat_map(|group| &mut group.cells) {
        if let Some(search) = &mut cell.search {
            search.start(sizes, sizes.count(cell.size.people) >= cell.least);
            searches.push(search);
        }
    }
    searches
}

/// Takes the steps after the first. Gives a batch that asks for the values that they come to.
fn finish_searches(
    mut searches: Vec<&mut Search>,
    first: &Totals,
    own: &Own,
    enough_rows: u64,
    room: &mut Room,
) -> Result<Batch, Refusal> {
    let mut later = None;
    for step in 1..=STEPS {
        let mut batch = Batch::default();
        for search in &mut searches {
            search.narrow(later.as_ref().unwrap_or(first), enough_rows as usize);
            match step {
                STEPS => search.ask_for_value(own.sets.people(), own.min_cell, &mut batch),
                _ => search.ask_for_bins(&mut batch),
            }
        }
        if step == STEPS {
            return Ok(batch);
        }
        later = Some(room.pool(batch)?);
    }
    Ok(Batch::default())
}

/// A group as the answer has it, if it is listed.
fn shown(
    inquiry: &Inquiry,
    decided: &Decided,
    (group, verdict): (&Group, &GroupVerdict),
    mut states: Vec<State>,
) -> Result<Option<stats::Group>, Refusal> {
    let (plan, min_cell) = (&inquiry.plan.source, inquiry.own.min_cell);
    let most_rows = decided.most_rows;
    let Judged { sizes, last, .. } = &decided.judged;
    let mut has_a_fit = false;
    for (at, withheld) in verdict.iter().flatten().enumerate() {
        let measure = &plan.metrics[at].measure;
        let statistic = registry::find(measure)?;
        let (cell, state) = (&group.cells[at], &mut states[at]);
        let found = cell.search.as_ref();
        let found = found.and_then(|search| search.found(last, min_cell, most_rows));
        match (statistic.rests_on(measure), found) {
            (_, Some(found)) => *state = statistic.of_number(found.value),
            (RestsOn::DistinctValues, _) => {
                *state = statistic.of_number(sizes.count(cell.size.people) as f64);
            }
            (RestsOn::Fit, _) => has_a_fit = true,
            _ => {}
        }
        *state = match withheld {
            Some(Withheld::Whole) => State::Withheld,
            Some(Withheld::Bins(bins)) => {
                statistic.without(measure, state, &|bin, _| bins.binary_search(&bin).is_ok())
            }
            None => statistic.coarsened(measure, state, min_cell * most_rows),
        };
        if decided.is_under_rules {
            *state = statistic.trimmed(measure, state);
        }
    }
    let is_listed = verdict.is_some() || group.key.is_empty();
    Ok(is_listed.then(|| stats::Group {
        key: group.key.clone(),
        rows: has_a_fit.then(|| sizes.count(group.size.rows)),
        states,
    }))
}

/// An answer with no groups yet. Whether it lacks any would tell a few people from nobody.
fn shape(program: &Program) -> Partial {
    let plan = &program.plan;
    let outputs = plan.metrics.iter().map(|metric| Output {
        name: metric.name.clone(),
        measure: metric.measure.clone(),
        tally: None,
        scale: 0.0,
    });
    Partial {
        columns: program.types.clone(),
        keys: plan.keys.iter().map(|(name, _)| name.clone()).collect(),
        metrics: outputs.collect(),
        may_lack_groups: !plan.keys.is_empty(),
        ..Partial::default()
    }
}

fn candidate(group: &Group, rooms: &[usize]) -> Candidate {
    let cells = group.cells.iter().zip(rooms);
    let cells = cells.map(|(cell, &room)| CandidateCell {
        people: cell.size.own_people,
        room,
    });
    Candidate {
        cells: cells.collect(),
        people: group.size.own_people,
        key: group.key.clone(),
    }
}

/// The values that the rules take for flags, if they have no more than two levels.
fn values_of_one_column(outline: &Outline) -> impl Iterator<Item = &Expr> {
    let arguments = outline.metrics.iter().flat_map(|metric| &metric.arguments);
    let pieces = arguments.flat_map(|argument| &argument.pieces);
    pieces.filter_map(|piece| match &piece.value {
        Value::Plain(expr, _) if expr.columns().len() == 1 => Some(expr),
        _ => None,
    })
}
