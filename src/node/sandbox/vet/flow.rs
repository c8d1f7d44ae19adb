//! Works out what each slot may hold, by repeating the steps until nothing new appears (Andersen, 1994).

mod access;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::Inputs;
use super::steps::{Callee, Key, Shape, Step, Steps};
use crate::base::schema::Schema;
use crate::query::Position;

pub type Values = BTreeSet<Atom>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Row,
    /// A value of this forbidden column, or a text built from one.
    Pseudonym(usize),
    /// A literal that spells this column's name.
    Name(usize),
    /// Any other literal.
    Literal,
    Object(usize),
    Function(usize),
    /// A global such as `Object`, or a member such as `Object.keys`.
    BuiltIn(String),
    /// `env.name`, where no input has that name.
    Absent(String),
    /// Anything that is not followed. Whatever is put into it escapes.
    Other,
}

/// All the objects that are made at one place in the script.
#[derive(Clone)]
pub struct Object {
    pub shape: Shape,
    pub fields: BTreeMap<String, Values>,
    /// Values under keys that are not known.
    pub elements: Values,
    pub keys: Values,
    /// A row was spread into it.
    pub copies_row: bool,
}

pub struct Flow<'a> {
    pub steps: &'a Steps,
    pub schema: &'a Schema,
    /// The columns that the agent named, if it did.
    pub named: Option<Vec<usize>>,
    pub read: BTreeMap<usize, Position>,
    /// Where the script first does something that may need every column.
    pub whole_rows: Option<Position>,
    /// Found in the last pass only, when all is known.
    pub faults: BTreeSet<(Position, Fault)>,
    pub objects: Vec<Object>,
    slots: Vec<Values>,
    sites: HashMap<(usize, u8), usize>,
    /// For each function, the steps that call it.
    callers: HashMap<usize, Vec<usize>>,
    env: usize,
    step: usize,
    pub at: Position,
    changed: bool,
    /// The built-ins being applied, which may be handed each other without end.
    pub nesting: usize,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    NoColumn(String),
    /// A forbidden column, and what the script does with it.
    Misuse(usize, &'static str),
    NoInput(String),
    /// An absent input is used as a value, with no default.
    NeedsInput(String),
}

impl<'a> Flow<'a> {
    pub fn solve(
        steps: &'a Steps,
        schema: &'a Schema,
        inputs: &Inputs,
        named: Option<Vec<usize>>,
    ) -> Self {
        let mut flow = Self {
            steps,
            schema,
            named,
            read: BTreeMap::new(),
            whole_rows: None,
            faults: BTreeSet::new(),
            objects: Vec::new(),
            slots: vec![Values::new(); steps.slots],
            sites: HashMap::new(),
            callers: HashMap::new(),
            env: 0,
            step: 0,
            at: Position::default(),
            changed: true,
            nesting: 0,
        };
        flow.env = flow.allocate(Shape::Record);
        let records = flow.allocate(Shape::Array);
        flow.objects[records].elements.insert(Atom::Row);
        let mut given: BTreeMap<_, _> = inputs
            .iter()
            .map(|(name, value)| (name.clone(), flow.input(value)))
            .collect();
        given.insert("records".into(), [Atom::Object(records)].into());
        for global in &steps.globals {
            flow.slots[global.slot] =
                given
                    .get(&global.name)
                    .cloned()
                    .unwrap_or_else(|| match global.name.as_str() {
                        "env" => [Atom::Object(flow.env)].into(),
                        "undefined" => Values::new(),
                        name => [Atom::BuiltIn(name.into())].into(),
                    });
        }
        flow.objects[flow.env].fields = given;
        while std::mem::take(&mut flow.changed) {
            flow.faults.clear();
            for (index, (step, at)) in steps.list.iter().enumerate() {
                (flow.step, flow.at) = (index, *at);
                flow.apply(step);
            }
        }
        flow
    }

    /// An input is one object that holds all the literals in it, however it nests.
    fn input(&mut self, value: &Value) -> Values {
        let (mut pending, mut literals, mut nested) = (vec![value], Values::new(), false);
        while let Some(part) = pending.pop() {
            nested |= !std::ptr::eq(part, value) && (part.is_array() || part.is_object());
            match part {
                Value::Array(items) => pending.extend(items),
                Value::Object(fields) => {
                    literals.extend(fields.keys().map(|key| self.literal(Some(key))));
                    pending.extend(fields.values());
                }
                Value::Null => {}
                other => _ = literals.insert(self.literal(other.as_str())),
            }
        }
        if !value.is_array() && !value.is_object() {
            return literals;
        }
        let id = self.allocate(if value.is_array() && !nested {
            Shape::Array
        } else {
            Shape::Record
        });
        self.objects[id].keys = literals.clone();
        literals.extend(nested.then_some(Atom::Object(id)));
        self.objects[id].elements = literals;
        [Atom::Object(id)].into()
    }

    fn apply(&mut self, step: &Step) {
        let (to, values) = match step {
            Step::Literal { to, text } => (to, [self.literal(text.as_deref())].into()),
            Step::Other { to } => (to, other()),
            Step::Function { to, function } => (to, [Atom::Function(*function)].into()),
            Step::New { to, shape } => (to, [Atom::Object(self.site(0, *shape))].into()),
            Step::Copy { to, from } => (to, self.get(*from)),
            Step::Load { to, object, key } => (to, self.load(&self.get(*object), key)),
            Step::Iterate { to, from } => (to, self.iterate(&self.get(*from))),
            Step::Keys { to, from } => (to, self.keys(&self.get(*from))),
            Step::Join { to, from } => (to, self.text_of(&self.get(*from), false)),
            Step::Nth { to, from, at } => {
                let (arrays, rest): (Values, Values) = self
                    .get(*from)
                    .into_iter()
                    .partition(|atom| self.shape(atom) == Some(Shape::Array));
                (
                    to,
                    &self.load(&arrays, &Key::Name(at.to_string())) | &self.iterate(&rest),
                )
            }
            Step::Made { to, callee }
                if self.slots[*callee]
                    .iter()
                    .any(|atom| matches!(atom, Atom::Function(_))) =>
            {
                (to, other())
            }
            Step::Made { .. } => return,
            Step::Call {
                to,
                callee,
                arguments,
                spread,
            } => {
                let mut arguments: Vec<_> = arguments.iter().map(|slot| self.get(*slot)).collect();
                if let Some(last) = arguments.last().filter(|_| *spread).cloned() {
                    arguments.resize(arguments.len() + 8, last);
                }
                match callee {
                    Callee::Value(callee) => (to, self.call(&self.get(*callee), &arguments)),
                    Callee::Method(object, key) => {
                        (to, self.method(&self.get(*object), key, &arguments))
                    }
                }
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

    pub fn get(&self, slot: usize) -> Values {
        self.slots[slot].clone()
    }

    pub fn give(&mut self, slot: usize, values: &Values) {
        self.changed |= grow(&mut self.slots[slot], values);
    }

    pub fn add_elements(&mut self, id: usize, values: &Values) {
        self.changed |= grow(&mut self.objects[id].elements, values);
    }

    pub fn add_keys(&mut self, id: usize, keys: &Values) {
        self.changed |= grow(&mut self.objects[id].keys, keys);
    }

    pub fn add_field(&mut self, id: usize, name: &str, values: &Values) {
        self.changed |= !self.objects[id].fields.contains_key(name);
        self.changed |= grow(
            self.objects[id].fields.entry(name.into()).or_default(),
            values,
        );
    }

    fn allocate(&mut self, shape: Shape) -> usize {
        self.objects.push(Object {
            shape,
            fields: BTreeMap::new(),
            elements: Values::new(),
            keys: Values::new(),
            copies_row: false,
        });
        self.objects.len() - 1
    }

    /// The object that the current step makes. `role` tells apart several of one shape.
    pub fn site(&mut self, role: u8, shape: Shape) -> usize {
        let key = (self.step, role * 4 + shape as u8);
        self.sites.get(&key).copied().unwrap_or_else(|| {
            let id = self.allocate(shape);
            self.sites.insert(key, id);
            id
        })
    }

    /// The copy of `function` that the current step calls. When the copies run out, the rest share the original.
    pub fn copy_of(&mut self, function: usize) -> usize {
        let callers = self.callers.entry(function).or_default();
        let place = callers
            .iter()
            .position(|&step| step == self.step)
            .unwrap_or(callers.len());
        if place == callers.len() {
            callers.push(self.step);
        }
        self.steps.functions[function]
            .copies
            .get(place)
            .copied()
            .unwrap_or(function)
    }

    pub fn shape(&self, atom: &Atom) -> Option<Shape> {
        if let Atom::Object(id) = atom {
            Some(self.objects[*id].shape)
        } else {
            None
        }
    }

    fn literal(&self, text: Option<&str>) -> Atom {
        text.and_then(|text| self.schema.position(text))
            .map_or(Atom::Literal, Atom::Name)
    }

    /// All that `values` hold, and hold in turn. `enter` says which objects to look into.
    pub fn reach(&mut self, values: &Values, enter: impl Fn(Shape) -> bool) -> Values {
        let (mut seen, mut pending) = (Values::new(), Vec::from_iter(values.iter().cloned()));
        while let Some(atom) = pending.pop() {
            if let (true, Atom::Object(id)) = (seen.insert(atom.clone()), atom)
                && enter(self.objects[id].shape)
            {
                let object = &self.objects[id];
                pending.extend(
                    object
                        .fields
                        .values()
                        .flatten()
                        .chain(&object.elements)
                        .chain(&object.keys)
                        .cloned(),
                );
            }
        }
        seen
    }

    /// The pseudonyms in the text of `values`: as `String` makes it, or as `JSON.stringify` does if `deep`.
    pub fn text_of(&mut self, values: &Values, deep: bool) -> Values {
        let mut reached = self.reach(values, |shape| {
            shape == Shape::Array || (deep && shape == Shape::Record)
        });
        if deep && reached.contains(&Atom::Row) {
            reached.extend(self.cells());
        }
        reached
            .into_iter()
            .filter(|atom| matches!(atom, Atom::Pseudonym(_)))
            .collect()
    }

    pub fn escape(&mut self, values: &Values) {
        let mut pending = values.clone();
        let mut seen = Values::new();
        while !pending.is_empty() {
            let reached = &self.reach(&std::mem::take(&mut pending), |_| true) - &seen;
            self.misuse(
                &reached,
                "passing it to code that treats it as a real value",
            );
            for atom in &reached {
                match atom {
                    Atom::Row => self.unsure(),
                    Atom::Object(id) if *id != self.env => self.add_elements(*id, &other()),
                    Atom::Function(function) => {
                        let function = &self.steps.functions[*function];
                        function
                            .parameters
                            .iter()
                            .chain(&function.rest)
                            .for_each(|&slot| self.give(slot, &other()));
                        pending.extend(self.get(function.result));
                    }
                    _ => {}
                }
            }
            seen.extend(reached);
        }
    }

    /// Sets and maps are not entered: they cannot be returned, and `g[k] = g[k].size` leaves one here in name only.
    fn output(&mut self, values: &Values) {
        let reached = self.reach(values, |shape| {
            matches!(shape, Shape::Record | Shape::Array)
        });
        self.misuse(&reached, "returning it");
        self.escape(
            &reached
                .into_iter()
                .filter(|atom| matches!(atom, Atom::Function(_)))
                .collect(),
        );
    }

    fn needs(&mut self, values: &Values) {
        if let (1, Some(Atom::Absent(name))) = (values.len(), values.first()) {
            self.faults
                .insert((self.at, Fault::NeedsInput(name.clone())));
        }
    }

    pub fn misuse(&mut self, values: &Values, how: &'static str) {
        let columns = values.iter().filter_map(|atom| {
            if let Atom::Pseudonym(column) = atom {
                Some(*column)
            } else {
                None
            }
        });
        self.faults
            .extend(columns.map(|column| (self.at, Fault::Misuse(column, how))));
    }

    /// A pseudonym equals only another pseudonym. Against anything else the test would be false in silence.
    pub fn compare(&mut self, left: &Values, right: &Values) {
        let has_pseudonym =
            |values: &Values| values.iter().any(|atom| matches!(atom, Atom::Pseudonym(_)));
        for (one, another) in [(left, right), (right, left)] {
            if another.contains(&Atom::Other) {
                self.needs(one);
            }
            if !another.is_empty() && !has_pseudonym(another) {
                self.misuse(one, "comparing it with a real value");
            }
        }
    }
}

pub fn other() -> Values {
    [Atom::Other].into()
}

fn grow(set: &mut Values, more: &Values) -> bool {
    let before = set.len();
    set.extend(more.iter().cloned());
    set.len() > before
}
