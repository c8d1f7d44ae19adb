//! What the analysis knows so far, and the small steps by which it learns more.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::base::schema::{Kind, Schema};
use crate::node::sandbox::vet::literals::Literal;
use crate::node::sandbox::vet::steps::{Operation, Shape, Steps};
use crate::node::sandbox::vet::syntax::NodeId;
use crate::query::Position;

pub type Values = BTreeSet<Atom>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Row,
    /// A value of this forbidden column, or a text built from one.
    Pseudonym(usize),
    /// A value of this unforbidden column, or one made from it.
    Cell(usize, Form),
    /// A literal that spells this column's name.
    Name(usize),
    /// Any other literal.
    Literal(Literal),
    Object(usize),
    Function(usize),
    /// A global such as `Object`, or a member such as `Object.keys`.
    BuiltIn(String),
    /// `env.name`, where no input has that name.
    Absent(String),
    /// Anything that is not followed. Whatever is put into it escapes.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// As the row holds it, and so perhaps null.
    Whole,
    /// Text that was cut from it.
    Part,
    /// A number that was read in its text, and so perhaps NaN.
    Parsed,
}

/// An operator, and all that may stand on each side of it.
pub struct Usage {
    pub at: Position,
    pub node: Option<NodeId>,
    pub operation: Operation,
    pub sides: [Values; 2],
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
    /// The columns whose cells go where they are not followed, and where they first do.
    pub escaped: BTreeMap<usize, Position>,
    /// Where the script first does something that may need every column.
    pub whole_rows: Option<Position>,
    /// Found in the last pass only, when all is known.
    pub faults: BTreeSet<(Position, Fault)>,
    pub usages: Vec<Usage>,
    pub objects: Vec<Object>,
    slots: Vec<Values>,
    sites: HashMap<(usize, u8), usize>,
    /// For each function, the steps that call it.
    callers: HashMap<usize, Vec<usize>>,
    pub(super) env: usize,
    pub(super) step: usize,
    pub at: Position,
    pub(super) changed: bool,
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
    pub(super) fn new(steps: &'a Steps, schema: &'a Schema, named: Option<Vec<usize>>) -> Self {
        Self {
            steps,
            schema,
            named,
            read: BTreeMap::new(),
            escaped: BTreeMap::new(),
            whole_rows: None,
            faults: BTreeSet::new(),
            usages: Vec::new(),
            objects: Vec::new(),
            slots: vec![Values::new(); steps.slots],
            sites: HashMap::new(),
            callers: HashMap::new(),
            env: 0,
            step: 0,
            at: Position::default(),
            changed: false,
            nesting: 0,
        }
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
        let mut keys = keys.clone();
        // A record turns each key into text, which is then no cell.
        if self.objects[id].shape != Shape::Map && keys.iter().any(Atom::is_unknown) {
            keys.retain(|key| !key.is_unknown());
            keys.insert(Atom::Other);
        }
        self.changed |= grow(&mut self.objects[id].keys, &keys);
    }

    pub fn add_field(&mut self, id: usize, name: &str, values: &Values) {
        self.changed |= !self.objects[id].fields.contains_key(name);
        self.changed |= grow(
            self.objects[id].fields.entry(name.into()).or_default(),
            values,
        );
    }

    pub(super) fn allocate(&mut self, shape: Shape) -> usize {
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

    /// The copy of `function` that the current step calls. When the copies run out, the rest
    /// share the original.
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

    pub(super) fn text(&self, text: &str) -> Atom {
        let column = self.schema.position(text);
        column.map_or_else(|| Atom::Literal(Literal::of_text(text)), Atom::Name)
    }

    pub fn kind(&self, column: usize, form: Form) -> Kind {
        match form {
            Form::Whole => self.schema.0[column].kind,
            Form::Part => Kind::Text,
            Form::Parsed => Kind::Number,
        }
    }

    /// Notes an operator's operands, and gives the numbers that it reads in text.
    pub(super) fn operate(
        &mut self,
        operation: Operation,
        node: Option<NodeId>,
        sides: [Values; 2],
    ) -> Values {
        let mut parsed = Values::new();
        if matches!(operation, Operation::Arithmetic | Operation::Conversion) {
            for atom in sides.iter().flatten() {
                if let Atom::Cell(column, _) = *atom
                    && self.schema.0[column].kind == Kind::Text
                {
                    parsed.insert(Atom::Cell(column, Form::Parsed));
                }
            }
        }
        self.usages.push(Usage {
            at: self.at,
            node,
            operation,
            sides,
        });
        parsed
    }

    /// All that `values` hold, and hold in turn. `enter` says which objects to look into.
    pub fn reach(&self, values: &Values, enter: impl Fn(Shape) -> bool) -> Values {
        let mut seen = Values::new();
        let mut pending = Vec::from_iter(values);
        while let Some(atom) = pending.pop() {
            if seen.insert(atom.clone())
                && let Atom::Object(id) = *atom
                && enter(self.objects[id].shape)
            {
                let object = &self.objects[id];
                pending.extend(object.fields.values().flatten());
                pending.extend(object.elements.iter().chain(&object.keys));
            }
        }
        seen
    }

    /// The pseudonyms in the text that `String` makes of `values`.
    pub fn text_of(&self, values: &Values) -> Values {
        let mut reached = self.reach(values, |shape| shape == Shape::Array);
        reached.retain(Atom::is_pseudonym);
        reached
    }

    /// Notes that the cells among `values` may come back as anything.
    pub(super) fn lose_track(&mut self, values: &Values) {
        for atom in values {
            if let Atom::Cell(column, _) = *atom {
                self.escaped.entry(column).or_insert(self.at);
            }
        }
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
            self.lose_track(&reached);
            for atom in &reached {
                match atom {
                    Atom::Row => self.unsure(),
                    Atom::Object(id) if *id != self.env => self.add_elements(*id, &other()),
                    Atom::Function(function) => {
                        let function = &self.steps.functions[*function];
                        for &slot in function.parameters.iter().chain(&function.rest) {
                            self.give(slot, &other());
                        }
                        pending.extend(self.get(function.result));
                    }
                    _ => {}
                }
            }
            seen.extend(reached);
        }
    }

    pub(super) fn needs(&mut self, values: &Values) {
        if let (1, Some(Atom::Absent(name))) = (values.len(), values.first()) {
            self.faults
                .insert((self.at, Fault::NeedsInput(name.clone())));
        }
    }

    pub fn misuse(&mut self, values: &Values, how: &'static str) {
        for atom in values {
            if let Atom::Pseudonym(column) = *atom {
                self.faults.insert((self.at, Fault::Misuse(column, how)));
            }
        }
    }

    /// A pseudonym equals only another pseudonym. Any other test would be false in silence.
    pub fn compare(&mut self, left: &Values, right: &Values) {
        for (one, another) in [(left, right), (right, left)] {
            if another.iter().any(Atom::is_unknown) {
                self.needs(one);
            }
            if !another.is_empty() && !another.iter().any(Atom::is_pseudonym) {
                self.misuse(one, "comparing it with a real value");
            }
        }
    }
}

impl Atom {
    pub fn is_pseudonym(&self) -> bool {
        matches!(self, Self::Pseudonym(_))
    }

    /// Whether only the run will show its value.
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Other | Self::Cell(..))
    }
}

impl Usage {
    /// Each side, with the other after it.
    pub fn both_ways(&self) -> [(&Values, &Values); 2] {
        let [left, right] = &self.sides;
        [(left, right), (right, left)]
    }
}

pub fn nth(arguments: &[Values], at: usize) -> Values {
    arguments.get(at).cloned().unwrap_or_default()
}

pub fn all(arguments: &[Values]) -> Values {
    arguments.iter().flatten().cloned().collect()
}

pub fn other() -> Values {
    [Atom::Other].into()
}

fn grow(set: &mut Values, more: &Values) -> bool {
    let before = set.len();
    set.extend(more.iter().cloned());
    set.len() > before
}
