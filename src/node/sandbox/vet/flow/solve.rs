//! Gives the script its globals, and applies its steps until nothing changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::state::{Atom, Flow, Values, other};
use crate::base::schema::Schema;
use crate::node::sandbox::vet::literals::Literal;
use crate::node::sandbox::vet::steps::{Callee, Key, Shape, Slot, Step, Steps};
use crate::node::sandbox::vet::syntax::Inputs;

/// A spread argument is taken for this many more.
const SPREAD_PLACES: usize = 8;

impl<'a> Flow<'a> {
    pub fn solve(
        steps: &'a Steps,
        schema: &'a Schema,
        inputs: &Inputs,
        named: Option<Vec<usize>>,
    ) -> Self {
        let mut flow = Self::new(steps, schema, named);
        flow.provide(inputs);
        loop {
            flow.changed = false;
            flow.faults.clear();
            flow.usages.clear();
            for (index, (step, at)) in steps.list.iter().enumerate() {
                flow.step = index;
                flow.at = *at;
                flow.apply(step);
            }
            if !flow.changed {
                return flow;
            }
        }
    }

    fn provide(&mut self, inputs: &Inputs) {
        self.env = self.allocate(Shape::Record);
        let records = self.allocate(Shape::Array);
        self.objects[records].elements.insert(Atom::Row);
        let mut given: BTreeMap<_, _> = inputs
            .iter()
            .map(|(name, value)| (name.clone(), self.input(value)))
            .collect();
        given.insert("records".into(), [Atom::Object(records)].into());
        for global in &self.steps.globals {
            let values = match (given.get(&global.name), global.name.as_str()) {
                (Some(values), _) => values.clone(),
                (None, "env") => [Atom::Object(self.env)].into(),
                (None, "undefined") => Values::new(),
                (None, name) => [Atom::BuiltIn(name.into())].into(),
            };
            self.give(global.slot, &values);
        }
        self.objects[self.env].fields = given;
    }

    /// An input is one object that holds all the literals in it, however it nests.
    fn input(&mut self, value: &Value) -> Values {
        let mut pending = vec![value];
        let mut literals = Values::new();
        let mut nested = false;
        while let Some(part) = pending.pop() {
            nested |= !std::ptr::eq(part, value) && (part.is_array() || part.is_object());
            match part {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    literals.extend(fields.keys().map(|key| self.text(key)));
                    pending.extend(fields.values());
                }
                Value::Null => {}
                Value::String(text) => _ = literals.insert(self.text(text)),
                Value::Number(_) => _ = literals.insert(Atom::Literal(Literal::Number)),
                Value::Bool(_) => _ = literals.insert(Atom::Literal(Literal::Boolean)),
            }
        }
        if !value.is_array() && !value.is_object() {
            return literals;
        }
        let is_list = value.is_array() && !nested;
        let id = self.allocate(if is_list { Shape::Array } else { Shape::Record });
        self.objects[id].keys = literals.clone();
        literals.extend(nested.then_some(Atom::Object(id)));
        self.objects[id].elements = literals;
        [Atom::Object(id)].into()
    }

    fn apply(&mut self, step: &Step) {
        let (to, values) = match step {
            Step::Literal { to, text, literal } => {
                let column = text.as_ref().and_then(|text| self.schema.position(text));
                (
                    to,
                    [column.map_or(Atom::Literal(*literal), Atom::Name)].into(),
                )
            }
            Step::Other { to } => (to, other()),
            Step::Function { to, function } => (to, [Atom::Function(*function)].into()),
            Step::New { to, shape } => (to, [Atom::Object(self.site(0, *shape))].into()),
            Step::Copy { to, from } => (to, self.get(*from)),
            Step::Load { to, object, key } => (to, self.load(&self.get(*object), key)),
            Step::Iterate { to, from } => (to, self.iterate(&self.get(*from))),
            Step::Keys { to, from } => (to, self.keys(&self.get(*from))),
            Step::Join { to, from } => (to, self.text_of(&self.get(*from))),
            Step::Nth { to, from, at } => (to, self.nth(*from, *at)),
            Step::Made { to, callee } => {
                let callees = self.get(*callee);
                if !callees.iter().any(|it| matches!(it, Atom::Function(_))) {
                    return;
                }
                (to, other())
            }
            Step::Call {
                to,
                callee,
                arguments,
                spread,
            } => {
                let mut arguments: Vec<_> = arguments.iter().map(|slot| self.get(*slot)).collect();
                if let Some(last) = arguments.last().filter(|_| *spread).cloned() {
                    arguments.resize(arguments.len() + SPREAD_PLACES, last);
                }
                match callee {
                    Callee::Value(callee) => (to, self.call(&self.get(*callee), &arguments)),
                    Callee::Method(object, key) => {
                        (to, self.method(&self.get(*object), key, &arguments))
                    }
                }
            }
            Step::Operate {
                to,
                node,
                operation,
                operands,
            } => {
                let sides = operands.map(|slot| self.get(slot));
                (to, self.operate(*operation, *node, sides))
            }
            Step::Store { object, key, from } => {
                return self.store(&self.get(*object), key, &self.get(*from));
            }
            Step::Has { object, key } => return self.has(&self.get(*object), &self.get(*key)),
            Step::Spread { object, from } => {
                return self.spread(&self.get(*object), &self.get(*from));
            }
            Step::Compute { from } => {
                self.needs(&self.get(*from));
                return self.misuse(&self.get(*from), "ordering or arithmetic");
            }
            Step::Equal { left, right } => {
                return self.compare(&self.get(*left), &self.get(*right));
            }
            Step::Escape { from } => return self.escape(&self.get(*from)),
            Step::Unsure => return self.unsure(),
            Step::Output { from } => return self.output(&self.get(*from)),
        };
        self.give(*to, &values);
    }

    fn nth(&mut self, from: Slot, at: usize) -> Values {
        let (arrays, rest): (Values, Values) = self
            .get(from)
            .into_iter()
            .partition(|atom| self.shape(atom) == Some(Shape::Array));
        &self.load(&arrays, &Key::Name(at.to_string())) | &self.iterate(&rest)
    }

    /// Sets and maps are not entered: they cannot be returned, and `g[k] = g[k].size` leaves one
    /// here in name only.
    fn output(&mut self, values: &Values) {
        let mut reached = self.reach(values, |shape| {
            matches!(shape, Shape::Record | Shape::Array)
        });
        self.misuse(&reached, "returning it");
        reached.retain(|atom| matches!(atom, Atom::Function(_)));
        self.escape(&reached);
    }
}
