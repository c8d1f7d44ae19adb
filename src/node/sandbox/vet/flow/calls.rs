//! How calls move values: the script's own functions, and the built-ins that analysts use on rows.
//! Whatever is not listed here lets its arguments escape.

use super::state::{Atom, Flow, Form, Values, all, nth, other};
use crate::node::sandbox::vet::steps::{Key, Operation, Shape};

const MAX_NESTING: usize = 4;
/// The methods of text that give text.
const TEXT_METHODS: &str = "at charAt padEnd padStart replace replaceAll slice substr substring \
    toLowerCase toString toUpperCase trim trimEnd trimStart";

impl Flow<'_> {
    pub fn call(&mut self, callees: &Values, arguments: &[Values]) -> Values {
        let mut results = Values::new();
        self.nesting += 1;
        for callee in callees {
            results.extend(match callee {
                Atom::Function(function) => self.invoke(*function, arguments),
                Atom::BuiltIn(path) if self.nesting <= MAX_NESTING => self
                    .built_in(path, arguments)
                    .unwrap_or_else(|| self.unfollowed(arguments)),
                Atom::BuiltIn(_) | Atom::Other => self.unfollowed(arguments),
                _ => Values::new(),
            });
        }
        self.nesting -= 1;
        results
    }

    pub fn method(&mut self, receivers: &Values, key: &Key, arguments: &[Values]) -> Values {
        let name = if let Key::Name(name) = key {
            name.as_str()
        } else {
            ""
        };
        if matches!(name, "call" | "apply" | "bind") {
            self.escape(receivers);
            return self.unfollowed(arguments);
        }
        let mut results = Values::new();
        for receiver in receivers {
            let one = Values::from([receiver.clone()]);
            results.extend(match receiver {
                Atom::Row | Atom::Object(_)
                    if matches!(name, "hasOwnProperty" | "propertyIsEnumerable") =>
                {
                    self.has(&one, &nth(arguments, 0));
                    other()
                }
                Atom::Pseudonym(_) if matches!(name, "toString" | "valueOf") => one,
                Atom::Cell(column, _) if TEXT_METHODS.split(' ').any(|it| it == name) => {
                    self.escape(&all(arguments));
                    [Atom::Cell(*column, Form::Part)].into()
                }
                Atom::Cell(column, _) if name == "split" => {
                    self.escape(&all(arguments));
                    self.array(&[Atom::Cell(*column, Form::Part)].into())
                }
                Atom::Cell(..) if name == "localeCompare" => self.inspect(all(arguments)),
                Atom::Object(id) => self.object_method(*id, key, name, arguments),
                Atom::Row if matches!(name, "then" | "catch" | "finally") => {
                    self.unfollowed(&[one, all(arguments)])
                }
                _ => {
                    let callees = self.load(&one, key);
                    self.call(&callees, arguments)
                }
            });
        }
        results
    }

    fn object_method(&mut self, id: usize, key: &Key, name: &str, arguments: &[Values]) -> Values {
        let this = Values::from([Atom::Object(id)]);
        let modelled = self.collection_method(id, name, arguments);
        if modelled.is_some() && !self.objects[id].fields.contains_key(name) {
            return modelled.unwrap_or_default();
        }
        let own = self.objects[id].shape == Shape::Record
            && (name.is_empty() || self.steps.defined.contains(name));
        let callees = self.load(&this, key);
        let results = &self.call(&callees, arguments) | &modelled.unwrap_or_default();
        if own && !self.steps.uses_this {
            return results;
        }
        &results | &self.unfollowed(&[this, if own { Values::new() } else { all(arguments) }])
    }

    fn invoke(&mut self, function: usize, arguments: &[Values]) -> Values {
        let function = &self.steps.functions[self.copy_of(function)];
        for (slot, values) in function.parameters.iter().zip(arguments) {
            self.give(*slot, values);
        }
        if let Some(rest) = function.rest {
            self.give(
                rest,
                &all(arguments
                    .get(function.parameters.len()..)
                    .unwrap_or_default()),
            );
        }
        if function.opaque {
            self.escape(&all(arguments));
        }
        self.get(function.result)
    }

    fn unfollowed(&mut self, arguments: &[Values]) -> Values {
        self.escape(&all(arguments));
        other()
    }

    fn built_in(&mut self, path: &str, arguments: &[Values]) -> Option<Values> {
        let first = nth(arguments, 0);
        let second = nth(arguments, 1);
        Some(match path {
            "Boolean" | "Array.isArray" | "Object.isFrozen" => other(),
            "Number" | "isNaN" | "isFinite" | "parseFloat" | "parseInt" | "Number.parseFloat"
            | "Number.parseInt" => self.on_numbers(Operation::Conversion, &first),
            "Number.isFinite" | "Number.isInteger" | "Number.isNaN" => self.inspect(first),
            _ if path.starts_with("Math.") => {
                self.on_numbers(Operation::Arithmetic, &all(arguments))
            }
            _ if path.starts_with("console.") => Values::new(),
            "Object.freeze" | "Object.seal" | "Promise.resolve" | "Promise.all" => first,
            "String" => &self.text_of(&first) | &other(),
            "JSON.stringify" if second.is_empty() => &self.json_of(&first) | &other(),
            "Array" | "Array.of" => self.array(&all(arguments)),
            "Object.create" if first.is_empty() => self.collection(Shape::Record, &first, &first),
            "Array.from" => {
                let each = self.iterate(&first);
                let mapped = if arguments.len() > 1 {
                    self.call(&second, &[each, other()])
                } else {
                    each
                };
                self.array(&mapped)
            }
            "Set" | "WeakSet" => {
                let each = self.iterate(&first);
                self.collection(Shape::Set, &Values::new(), &each)
            }
            "Map" | "WeakMap" | "Object.fromEntries" => {
                let pairs = self.iterate(&first);
                let [keys, values] =
                    ["0", "1"].map(|place| self.load(&pairs, &Key::Name(place.into())));
                self.collection(shape_made_by(path), &keys, &values)
            }
            "Object.groupBy" | "Map.groupBy" => {
                let each = self.iterate(&first);
                let keys = self.call(&second, &[each.clone(), other()]);
                let groups = self.array(&each);
                self.collection(shape_made_by(path), &keys, &groups)
            }
            "Object.keys" => {
                let keys = self.keys(&first);
                self.array(&keys)
            }
            "Object.values" => {
                let values = self.values(&first);
                self.array(&values)
            }
            "Object.entries" => {
                let keys = self.keys(&first);
                let values = self.values(&first);
                let pairs = self.pair(&keys, &values);
                self.array(&pairs)
            }
            "Object.assign" => {
                self.spread(&first, &all(arguments.get(1..)?));
                first
            }
            "Object.hasOwn" => {
                self.has(&first, &second);
                other()
            }
            "Reflect.get"
            | "Object.getOwnPropertyDescriptor"
            | "Object.getOwnPropertyDescriptors" => {
                let values = self.values(&first);
                &values | &self.unfollowed(arguments)
            }
            _ => return None,
        })
    }

    /// A built-in that keeps no cell, and may do anything with other arguments.
    fn inspect(&mut self, mut arguments: Values) -> Values {
        arguments.retain(|atom| !matches!(atom, Atom::Cell(..)));
        self.unfollowed(&[arguments])
    }

    fn on_numbers(&mut self, operation: Operation, arguments: &Values) -> Values {
        let parsed = self.operate(operation, None, [arguments.clone(), Values::new()]);
        &parsed | &self.inspect(arguments.clone())
    }

    /// The pseudonyms in what `JSON.stringify` makes of `values`.
    fn json_of(&mut self, values: &Values) -> Values {
        let mut reached = self.reach(values, |shape| {
            matches!(shape, Shape::Array | Shape::Record)
        });
        if reached.contains(&Atom::Row) {
            reached.extend(self.cells());
        }
        self.lose_track(&reached);
        reached.retain(Atom::is_pseudonym);
        reached
    }
}

/// What a built-in that collects by key makes.
fn shape_made_by(path: &str) -> Shape {
    if path.starts_with("Object") {
        Shape::Record
    } else {
        Shape::Map
    }
}
