//! For each constraint, a forged trace that only that constraint stops.

use p3_field::{Field, PrimeCharacteristicRing, PrimeField32};
use p3_matrix::dense::RowMajorMatrix;

use super::{Rig, meets};
use crate::base::commitment::Commitment;
use crate::base::schema::Scalar;
use crate::node::proof::trace::{Trace, add_up, value_of};
use crate::node::table::Committed;
use crate::protocol::proof::sponge::{self, RATE, STRIP, State, WIDTH};
use crate::protocol::proof::stark::Val;
use crate::protocol::proof::{Circuit, Claims, Op, Rule, Statement, Step};
use crate::stats::{Group, Partial};

const ROWS: usize = 300;
const LAST: usize = 255;
const SUM: &str = "where(r => r.x > 100).aggregate({ s: sum(r => r.x) })";
/// The places of that plan's totals.
const TOTAL: usize = 0;
const COUNT: usize = 1;

/// A trace, and what it is said to show.
struct Forgery {
    circuit: Circuit,
    commitment: Commitment,
    matrix: RowMajorMatrix<Val>,
    totals: Vec<u128>,
}

/// Row `i` has the value `i`. The bounds are wide enough for a sum to have two limbs.
fn rig() -> Rig {
    let rows: String = (0..ROWS).map(|row| format!("{row},a\n")).collect();
    let rules = "x = { bounds = [0, 3000000], decimals = 0 }\ng = { categories = ['a', 'b'] }";
    Rig::new(&format!("x,g\n{rows}"), rules)
}

/// The rig's table, committed to again with changes.
fn recommitted(change: impl FnOnce(&mut Vec<u32>, &mut State)) -> Committed {
    let mut old = rig().committed;
    change(&mut old.cells[0], &mut old.first_state);
    let columns = old.commitment.columns.into_iter();
    let encodings = columns.map(|column| (column.name, column.encoding));
    Committed::of_cells(encodings.collect(), old.cells, old.first_state).expect("committed")
}

impl Forgery {
    fn honest() -> Self {
        Self::of(&rig().committed, SUM, |_| ())
    }

    fn of(committed: &Committed, steps: &str, change: impl FnOnce(&mut Partial)) -> Self {
        let rig = rig();
        let plan = rig.plan(steps).expect("a plan");
        let mut share = rig.share(&plan, 1).expect("a share");
        change(&mut share);
        let commitment = committed.commitment.clone();
        let mut claims = Claims::new(&plan, &commitment, &share).expect("claims");
        let circuit = Circuit::new(&mut claims, commitment.size).expect("a circuit");
        let Trace { matrix, totals } = Trace::new(&circuit, committed);
        Self {
            circuit,
            commitment,
            matrix,
            totals,
        }
    }

    /// The honest trace of a table with another cell, under the true table's commitment.
    fn with_another_cell() -> Self {
        let other = recommitted(|cells, _| cells[7] = sponge::cell(Some(5000)));
        Self {
            commitment: rig().committed.commitment,
            ..Self::of(&other, SUM, |_| ())
        }
    }

    /// With the value that `change` gives each step on each row of the table, and sums to match.
    fn with_lanes(change: impl Fn(usize, Step, Val) -> Val) -> Self {
        let mut forgery = Self::honest();
        let circuit = &forgery.circuit;
        let mut left = Val::from_usize(ROWS);
        for (step, row) in forgery.matrix.rows_mut().skip(1).enumerate() {
            row[circuit.sum(0)..].fill(Val::ZERO);
            for lane in 0..circuit.size.lanes {
                let place = step * circuit.size.lanes + lane;
                let mut values = Vec::new();
                for &own in &circuit.steps {
                    let value = change(
                        place,
                        own,
                        value_of(own.op, row, lane, place < ROWS, &values),
                    );
                    if let Some(wire) = own.wire {
                        row[circuit.lane(lane) + wire] = value;
                    }
                    values.push(value);
                }
                for (at, term) in circuit.terms.iter().enumerate() {
                    row[circuit.sum(at)] += values[term.0];
                }
                left -= row[circuit.lane(lane)];
            }
            row[circuit.rows_left()] = left;
        }
        forgery.totals = add_up(circuit, &mut forgery.matrix);
        forgery
    }

    /// Each of these rows is counted so many times.
    fn with_rows(counts: &[(usize, u32)]) -> Self {
        Self::with_lanes(|row, step, value| {
            let count = counts
                .iter()
                .find(|(own, _)| *own == row && step.op == Op::IsRow);
            count.map_or(value, |(_, count)| Val::from_u32(*count))
        })
    }

    /// Claims a sum that is too high by the order of the field. To match, the trace has a carry
    /// that is too large, in `row`, which `write` must make of a weight and a bit.
    fn off_by_the_order(row: usize, write: impl FnOnce(&mut Self, Val)) -> Self {
        let mut forgery = Self::honest();
        let limb = forgery.circuit.totals[TOTAL].start;
        let bits = forgery.circuit.limb_bits;
        let carry = Val::from_u32(Val::ORDER_U32 >> bits);
        forgery.totals[TOTAL] += u128::from(Val::ORDER_U32);
        forgery.add(
            forgery.circuit.sum(limb),
            row + 1,
            -carry * Val::from_u32(1 << bits),
        );
        forgery.add(forgery.circuit.sum(limb + 1), row + 1, carry);
        forgery.matrix.row_mut(row)[forgery.circuit.helper(limb)] = Val::ONE;
        write(&mut forgery, carry);
        forgery
    }

    /// Adds to a column, from a row on.
    fn add(&mut self, column: usize, from: usize, amount: Val) {
        for row in self.matrix.rows_mut().skip(from) {
            row[column] += amount;
        }
    }

    /// Sets the weights from a row on, each with the inverse that belongs to it.
    fn weigh(&mut self, from: usize, weights: impl Iterator<Item = Val>) {
        let top = Val::from_u32(self.circuit.top_weight());
        for (row, weight) in self.matrix.rows_mut().skip(from).zip(weights) {
            row[self.circuit.weight()] = weight;
            row[self.circuit.weight_inverse()] = (weight - top).inverse();
        }
    }

    fn passes_without(&self, rule: Option<Rule>) -> bool {
        let statement = Statement::new(&self.circuit, &self.commitment, &self.totals);
        statement.is_some_and(|mut statement| {
            statement.without = rule;
            meets(&statement, &self.matrix)
        })
    }

    #[track_caller]
    fn assert_only_stopped_by(&self, rule: Rule) {
        assert!(
            self.passes_without(Some(rule)),
            "it breaks more than {rule:?}"
        );
        assert!(!self.passes_without(None), "{rule:?} lets it through");
    }

    #[track_caller]
    fn assert_false_and_only_stopped_by(&self, rule: Rule) {
        assert_ne!(self.totals, Self::honest().totals, "{rule:?}");
        self.assert_only_stopped_by(rule);
    }
}

#[test]
fn an_honest_trace_has_the_true_totals() {
    let honest = Forgery::honest();
    assert!(honest.passes_without(None));
    assert_eq!(honest.totals[TOTAL], (101..300).sum());
    assert_eq!(honest.totals[COUNT], 199);
}

#[test]
fn a_changed_cell_is_caught() {
    Forgery::with_another_cell().assert_false_and_only_stopped_by(Rule::ColumnDigest);
    let true_end = Forgery::honest().matrix.row_mut(LAST)[..STRIP].to_vec();
    for (rule, from) in [(Rule::Chain, 0), (Rule::Permutation, STRIP - WIDTH)] {
        let mut forgery = Forgery::with_another_cell();
        forgery.matrix.row_mut(LAST)[from..STRIP].copy_from_slice(&true_end[from..]);
        forgery.assert_false_and_only_stopped_by(rule);
    }
}

#[test]
fn a_hash_that_starts_from_a_chosen_capacity_is_caught() {
    let chosen = recommitted(|_, state| state[RATE + 3] = Val::ONE);
    Forgery::of(&chosen, SUM, |_| ()).assert_only_stopped_by(Rule::FixedCapacity);
}

#[test]
fn a_value_out_of_range_is_caught_though_it_was_committed_to() {
    let wide = recommitted(|cells, _| cells[7] = sponge::cell(Some(3_000_001)));
    Forgery::of(&wide, SUM, |_| ()).assert_false_and_only_stopped_by(Rule::Zero);
}

#[test]
fn a_cell_that_is_read_as_another_is_caught() {
    let with_bits = |bits: &[(u32, i32)]| {
        Forgery::with_lanes(|row, step, value| {
            let is_it = |at| row == 0 && matches!(step.op, Op::Bit(_, own) if own == at);
            let bit = bits.iter().find(|(at, _)| is_it(*at));
            bit.map_or(value, |(_, bit)| Val::from_i32(*bit))
        })
    };
    with_bits(&[(8, 1)]).assert_false_and_only_stopped_by(Rule::Zero);
    with_bits(&[(8, 1), (1, -128)]).assert_false_and_only_stopped_by(Rule::Bit);
}

#[test]
fn a_test_that_is_worked_out_wrongly_is_caught() {
    let honest = Forgery::honest();
    let steps = honest.circuit.steps.iter().rev();
    let worked_out = steps.filter(|step| !matches!(step.op, Op::Bit(..) | Op::IsRow));
    let mut forgeries = worked_out.filter_map(|step| step.wire).map(|wire| {
        Forgery::with_lanes(|row, step, value| {
            let is_it = row == 200 && step.wire == Some(wire) && value == Val::ONE;
            if is_it { Val::ZERO } else { value }
        })
    });
    let forgery = forgeries.find(|forgery| forgery.totals != honest.totals);
    forgery
        .expect("a wire that counts")
        .assert_false_and_only_stopped_by(Rule::Wire);
}

#[test]
fn a_dropped_or_doubled_row_is_caught() {
    let doubled = Forgery::with_rows(&[(ROWS - 2, 2), (ROWS - 1, 0)]);
    doubled.assert_false_and_only_stopped_by(Rule::IsRowBit);
    let swapped_for_padding = Forgery::with_rows(&[(200, 0), (ROWS, 1)]);
    swapped_for_padding.assert_false_and_only_stopped_by(Rule::RowsComeFirst);

    let dropped = || Forgery::with_rows(&[(ROWS - 1, 0)]);
    dropped().assert_false_and_only_stopped_by(Rule::RowsEnd);
    for (rule, from) in [(Rule::RowsStart, 0), (Rule::RowsStep, LAST)] {
        let mut forgery = dropped();
        forgery.add(forgery.circuit.rows_left(), from, Val::NEG_ONE);
        forgery.assert_false_and_only_stopped_by(rule);
    }

    let mut shorter = recommitted(|_, state| state[0] -= Val::ONE);
    shorter.rows -= 1;
    shorter.commitment.rows = rig().committed.commitment.rows;
    Forgery::of(&shorter, SUM, |_| ()).assert_false_and_only_stopped_by(Rule::RowsDigest);
}

#[test]
fn a_changed_result_is_caught() {
    for (rule, from) in [
        (Rule::SumStart, 0),
        (Rule::SumStep, LAST),
        (Rule::SumEnd, LAST + 1),
    ] {
        let mut forgery = Forgery::honest();
        forgery.totals[COUNT] += 1;
        let column = forgery.circuit.sum(forgery.circuit.totals[COUNT].start);
        forgery.add(column, from, Val::ONE);
        forgery.assert_false_and_only_stopped_by(rule);
    }
}

#[test]
fn a_sum_that_is_off_by_the_order_of_the_field_is_caught() {
    let zeros = || std::iter::repeat(Val::ZERO);
    Forgery::off_by_the_order(0, |forgery, carry| {
        let limb = forgery.circuit.totals[TOTAL].start;
        forgery.matrix.row_mut(0)[forgery.circuit.helper(limb)] = carry;
    })
    .assert_false_and_only_stopped_by(Rule::CarryBit);
    Forgery::off_by_the_order(0, |forgery, carry| {
        forgery.weigh(0, Val::TWO.shifted_powers(carry));
    })
    .assert_false_and_only_stopped_by(Rule::WeightStart);
    Forgery::off_by_the_order(100, |forgery, carry| {
        forgery.weigh(100, [carry].into_iter())
    })
    .assert_false_and_only_stopped_by(Rule::WeightStep);
    Forgery::off_by_the_order(1, |forgery, carry| {
        forgery.weigh(1, [carry].into_iter().chain(zeros()));
        let inverse = forgery.circuit.weight_inverse();
        forgery.matrix.row_mut(0)[inverse] *= carry.halve();
        forgery.matrix.row_mut(1)[inverse] = Val::ZERO;
    })
    .assert_false_and_only_stopped_by(Rule::WeightInverse);

    // In the highest limb such a sum needs no other trace, and is refused for its size.
    for (total, limbs_below) in [(TOTAL, 1), (COUNT, 0)] {
        let mut forgery = Forgery::honest();
        let shift = limbs_below * forgery.circuit.limb_bits;
        forgery.totals[total] += u128::from(Val::ORDER_U32) << shift;
        assert!(!forgery.passes_without(None));
    }
}

#[test]
fn a_group_that_has_no_row_is_caught() {
    let steps = "groupBy({ g: r => r.g }).aggregate({ n: count() })";
    let invented = Forgery::of(&rig().committed, steps, |share| {
        share.groups.push(Group {
            key: vec![Scalar::Text("b".into())],
            rows: None,
            states: vec![crate::stats::State::Withheld],
        });
    });
    invented.assert_only_stopped_by(Rule::Occupied);
}

#[test]
fn a_group_that_is_left_out_in_silence_is_caught() {
    let rig = rig();
    let plan = rig.plan("groupBy({ high: r => r.x > 100 }).aggregate({ n: count() })");
    let plan = plan.expect("a plan");
    let mut share = rig.share(&plan, 1).expect("a share");
    share.groups.pop();
    let is_accepted = |share: &Partial| {
        let commitment = &rig.committed.commitment;
        let mut claims = Claims::new(&plan, commitment, share).expect("claims");
        let circuit = Circuit::new(&mut claims, commitment.size).expect("a circuit");
        let totals = Trace::new(&circuit, &rig.committed).totals;
        claims.restate(share, &totals).is_ok()
    };
    assert!(!is_accepted(&share));
    share.may_lack_groups = true;
    assert!(is_accepted(&share));
}
