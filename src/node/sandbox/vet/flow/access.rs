//! Reading and writing properties, and what that says about the columns that are used.

use super::state::{Atom, Fault, Flow, Form, Values, other};
use crate::node::sandbox::vet::steps::{Key, Shape};

/// What every object inherits, or is asked for.
const INHERITED: [&str; 9] = [
    "constructor",
    "hasOwnProperty",
    "isPrototypeOf",
    "propertyIsEnumerable",
    "toLocaleString",
    "toString",
    "valueOf",
    "__proto__",
    "toJSON",
];

impl Flow<'_> {
    pub fn unsure(&mut self) {
        self.changed |= self.whole_rows.is_none();
        self.whole_rows.get_or_insert(self.at);
    }

    fn column(&mut self, column: usize) -> Atom {
        self.changed |= !self.read.contains_key(&column);
        self.read.entry(column).or_insert(self.at);
        if self.schema.0[column].is_forbidden() {
            Atom::Pseudonym(column)
        } else {
            Atom::Cell(column, Form::Whole)
        }
    }

    /// Any cell of a row.
    pub(super) fn cells(&mut self) -> Values {
        self.unsure();
        for (column, field) in self.schema.0.iter().enumerate() {
            if !field.is_forbidden() {
                self.escaped.entry(column).or_insert(self.at);
            }
        }
        let present = self.read.keys().chain(self.named.iter().flatten());
        present
            .filter(|&&column| self.schema.0[column].is_forbidden())
            .map(|&column| Atom::Pseudonym(column))
            .chain([Atom::Other])
            .collect()
    }

    fn cells_under(&mut self, keys: &Values) -> Values {
        let mut cells = Values::new();
        for key in keys {
            match key {
                Atom::Name(column) => _ = cells.insert(self.column(*column)),
                Atom::Literal(_) | Atom::Absent(_) => cells.extend(other()),
                _ => cells.extend(self.cells()),
            }
        }
        cells
    }

    /// Whether `atom` is a row, or a copy of one to which nothing called `name` was added.
    fn is_only_a_row(&self, atom: &Atom, name: &str) -> bool {
        let Atom::Object(id) = *atom else {
            return *atom == Atom::Row;
        };
        let object = &self.objects[id];
        object.copies_row && !object.fields.contains_key(name) && object.elements.is_empty()
    }

    pub fn contents(&mut self, id: usize) -> Values {
        let object = &self.objects[id];
        let own: Values = object
            .fields
            .values()
            .flatten()
            .chain(&object.elements)
            .cloned()
            .collect();
        if object.copies_row {
            &own | &self.cells()
        } else {
            own
        }
    }

    pub fn load(&mut self, objects: &Values, key: &Key) -> Values {
        let (name, keys) = match key {
            Key::Name(name) => (Some(name.as_str()), [self.text(name)].into()),
            Key::Computed(slot) => (None, self.get(*slot)),
            Key::Element => (None, other()),
        };
        if let Some(name) = name
            && self.schema.position(name).is_none()
            && !INHERITED.contains(&name)
            && !objects.is_empty()
            && objects.iter().all(|atom| self.is_only_a_row(atom, name))
        {
            self.faults.insert((self.at, Fault::NoColumn(name.into())));
        }
        let mut found = Values::new();
        for atom in objects {
            found.extend(match (atom, name) {
                (Atom::Row, _) => self.cells_under(&keys),
                (Atom::Object(id), _) => self.property(*id, name, &keys),
                (Atom::BuiltIn(path), Some(name)) if !path.contains('.') => {
                    [Atom::BuiltIn(format!("{path}.{name}"))].into()
                }
                (Atom::Pseudonym(column), _) => {
                    self.faults
                        .insert((self.at, Fault::Misuse(*column, "reading its text")));
                    other()
                }
                // A row that escaped may come back as anything.
                (Atom::Other, _) if self.whole_rows.is_some() && !matches!(key, Key::Element) => {
                    &self.cells_under(&keys) | &other()
                }
                _ => other(),
            });
        }
        found
    }

    fn property(&mut self, id: usize, name: Option<&str>, keys: &Values) -> Values {
        let object = self.objects[id].clone();
        // An object with keys that are not known may be a row, rebuilt entry by entry.
        let rebuilt = self.whole_rows.is_some()
            && object.keys.contains(&Atom::Other)
            && object.shape == Shape::Record;
        let by_name = keys.iter().all(|key| matches!(key, Atom::Name(_)));
        let copied = if object.copies_row || (rebuilt && by_name) {
            self.cells_under(keys)
        } else {
            Values::new()
        };
        let Some(name) = name else {
            if object.shape == Shape::Record && !object.copies_row {
                self.look_up(id, keys);
            }
            return object
                .fields
                .into_values()
                .flatten()
                .chain(object.elements)
                .chain(copied)
                .collect();
        };
        let field = object.fields.get(name);
        if field.is_none() && id == self.env {
            self.faults.insert((self.at, Fault::NoInput(name.into())));
            return [Atom::Absent(name.into())].into();
        } else if field.is_none()
            && object.shape == Shape::Record
            && !INHERITED.contains(&name)
            && !object.keys.is_empty()
        {
            self.compare(&object.keys, keys);
        }
        let unnamed = if object.shape == Shape::Record || name.parse::<u32>().is_ok() {
            object.elements.clone()
        } else {
            other()
        };
        field
            .into_iter()
            .flatten()
            .cloned()
            .chain(unnamed)
            .chain(copied)
            .collect()
    }

    /// Looking a key up compares it with the keys that are there.
    pub fn look_up(&mut self, id: usize, keys: &Values) {
        let present = self.keys(&[Atom::Object(id)].into());
        self.compare(&present, keys);
    }

    pub fn store(&mut self, objects: &Values, key: &Key, values: &Values) {
        let keys = if let Key::Computed(slot) = key {
            self.get(*slot)
        } else {
            Values::new()
        };
        for atom in objects {
            match (atom, key) {
                (Atom::Object(id), Key::Name(name)) => self.add_field(*id, name, values),
                (Atom::Object(id), _) => {
                    let plain = keys.iter().filter(|key| {
                        key.is_unknown() || matches!(key, Atom::Name(_) | Atom::Literal(_))
                    });
                    let keys = &self.text_of(&keys) | &plain.cloned().collect();
                    self.add_keys(*id, &keys);
                    self.add_elements(*id, values);
                }
                (Atom::Row | Atom::Literal(_) | Atom::Name(_), _) => {}
                _ => self.escape(&(values | &keys)),
            }
        }
    }

    pub fn has(&mut self, objects: &Values, keys: &Values) {
        for atom in objects {
            match atom {
                Atom::Object(id) if !self.objects[*id].copies_row => self.look_up(*id, keys),
                Atom::Row | Atom::Object(_) => _ = self.cells_under(keys),
                _ => self.escape(keys),
            }
        }
    }

    pub fn spread(&mut self, targets: &Values, sources: &Values) {
        for (target, source) in targets
            .iter()
            .flat_map(|target| sources.iter().map(move |source| (target, source)))
        {
            let Atom::Object(id) = *target else {
                self.escape(&[source.clone()].into());
                continue;
            };
            let mut copies_row = *source == Atom::Row;
            match source {
                Atom::Row => self.unsure(),
                Atom::Object(source) => {
                    let source = self.objects[*source].clone();
                    for (name, values) in &source.fields {
                        self.add_field(id, name, values);
                    }
                    self.add_elements(id, &source.elements);
                    self.add_keys(id, &source.keys);
                    copies_row = source.copies_row;
                }
                _ => {
                    let characters = self.iterate(&[source.clone()].into());
                    self.add_elements(id, &characters);
                    self.add_keys(id, &other());
                }
            }
            self.changed |= copies_row && !self.objects[id].copies_row;
            self.objects[id].copies_row |= copies_row;
        }
    }

    pub fn iterate(&mut self, sources: &Values) -> Values {
        let mut items = Values::new();
        for atom in sources {
            items.extend(match atom {
                Atom::Object(id) if self.objects[*id].shape == Shape::Map => {
                    let keys = self.objects[*id].keys.clone();
                    let values = self.contents(*id);
                    self.pair(&keys, &values)
                }
                Atom::Object(id) => self.contents(*id),
                Atom::Row => Values::new(),
                _ => self.load(&[atom.clone()].into(), &Key::Element),
            });
        }
        items
    }

    /// The values of `Object.values`.
    pub fn values(&mut self, sources: &Values) -> Values {
        sources
            .iter()
            .flat_map(|atom| {
                if *atom == Atom::Row {
                    self.cells()
                } else {
                    self.iterate(&[atom.clone()].into())
                }
            })
            .collect()
    }

    pub fn keys(&mut self, sources: &Values) -> Values {
        let mut keys = Values::new();
        for atom in sources {
            match atom {
                Atom::Object(id) if !self.objects[*id].copies_row => {
                    let object = &self.objects[*id];
                    keys.extend(
                        object
                            .fields
                            .keys()
                            .map(|name| self.text(name))
                            .chain(object.keys.iter().cloned()),
                    );
                    keys.extend((object.shape == Shape::Array).then_some(Atom::Other));
                }
                Atom::Row | Atom::Object(_) => {
                    self.unsure();
                    keys.insert(Atom::Other);
                }
                _ => _ = keys.insert(Atom::Other),
            }
        }
        keys
    }

    pub fn pair(&mut self, first: &Values, second: &Values) -> Values {
        let id = self.site(1, Shape::Array);
        self.add_field(id, "0", first);
        self.add_field(id, "1", second);
        [Atom::Object(id)].into()
    }
}
