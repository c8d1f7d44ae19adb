//! How calls move values: the script's own functions, and the built-ins that analysts use on rows.
//! Whatever is not listed here lets its arguments escape.

use super::flow::{Atom, Flow, Values, other};
use super::steps::{Key, Shape};

const MAX_NESTING: usize = 4;

fn nth(arguments: &[Values], at: usize) -> Values {
    arguments.get(at).cloned().unwrap_or_default()
}

fn all(arguments: &[Values]) -> Values {
    arguments.iter().flatten().cloned().collect()
}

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
        function
            .parameters
            .iter()
            .zip(arguments)
            .for_each(|(slot, values)| self.give(*slot, values));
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

    fn collection(&mut self, shape: Shape, keys: &Values, elements: &Values) -> Values {
        let id = self.site(2, shape);
        self.add_keys(id, keys);
        self.add_elements(id, elements);
        [Atom::Object(id)].into()
    }

    fn array(&mut self, elements: &Values) -> Values {
        self.collection(Shape::Array, &Values::new(), elements)
    }

    /// `values`, with each array among them replaced by what it holds.
    fn flattened(&mut self, values: &Values) -> Values {
        let (arrays, rest): (Values, Values) = values
            .iter()
            .cloned()
            .partition(|atom| self.shape(atom) == Some(Shape::Array));
        &self.iterate(&arrays) | &rest
    }

    fn built_in(&mut self, path: &str, arguments: &[Values]) -> Option<Values> {
        let (first, second) = (nth(arguments, 0), nth(arguments, 1));
        Some(match path {
            "Boolean" | "Array.isArray" | "Object.isFrozen" => other(),
            _ if path.starts_with("console.") => Values::new(),
            "Object.freeze" | "Object.seal" | "Promise.resolve" | "Promise.all" => first,
            "String" => &self.text_of(&first, false) | &other(),
            "JSON.stringify" if second.is_empty() => &self.text_of(&first, true) | &other(),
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
                self.collection(
                    if path.ends_with("Map") {
                        Shape::Map
                    } else {
                        Shape::Record
                    },
                    &keys,
                    &values,
                )
            }
            "Object.groupBy" | "Map.groupBy" => {
                let each = self.iterate(&first);
                let keys = self.call(&second, &[each.clone(), other()]);
                let groups = self.array(&each);
                self.collection(
                    if path.starts_with("Map") {
                        Shape::Map
                    } else {
                        Shape::Record
                    },
                    &keys,
                    &groups,
                )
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
                let (keys, values) = (self.keys(&first), self.values(&first));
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

    fn collection_method(&mut self, id: usize, name: &str, arguments: &[Values]) -> Option<Values> {
        let (this, first, second) = (
            Values::from([Atom::Object(id)]),
            nth(arguments, 0),
            nth(arguments, 1),
        );
        let (shape, each) = (self.objects[id].shape, self.contents(id));
        let keys = match shape {
            Shape::Map => self.objects[id].keys.clone(),
            Shape::Set => each.clone(),
            _ => other(),
        };
        let visit = |flow: &mut Self| {
            // A second argument becomes the callback's `this`.
            flow.escape(&second);
            flow.call(&first, &[each.clone(), keys.clone(), this.clone()])
        };
        if matches!(
            name,
            "sort" | "reverse" | "shift" | "unshift" | "splice" | "copyWithin"
        ) {
            self.add_elements(id, &each);
        }
        Some(match name {
            "forEach" | "some" | "every" | "findIndex" | "findLastIndex" => {
                visit(self);
                other()
            }
            "find" | "findLast" => {
                visit(self);
                each
            }
            "filter" => {
                visit(self);
                self.array(&each)
            }
            "map" | "flatMap" => {
                let mapped = visit(self);
                let mapped = if name == "map" {
                    mapped
                } else {
                    self.flattened(&mapped)
                };
                self.array(&mapped)
            }
            "reduce" | "reduceRight" => {
                let total = self.site(3, Shape::Array);
                self.add_elements(total, if arguments.len() > 1 { &second } else { &each });
                let so_far = self.contents(total);
                let next = self.call(&first, &[so_far.clone(), each, other(), this]);
                self.add_elements(total, &next);
                so_far
            }
            "sort" | "toSorted" => {
                if first.is_empty() {
                    self.misuse(&each, "ordering or arithmetic");
                }
                self.call(&first, &[each.clone(), each.clone()]);
                if name == "sort" {
                    this
                } else {
                    self.array(&each)
                }
            }
            "reverse" | "copyWithin" => this,
            "slice" | "toReversed" | "values" | "toArray" | "take" | "drop" => self.array(&each),
            "at" | "pop" | "shift" => each,
            "flat" if !arguments.is_empty() => {
                let all_levels = self.reach(&each, |shape| shape == Shape::Array);
                self.array(&all_levels)
            }
            "flat" | "concat" | "with" | "toSpliced" => {
                let added = self.flattened(&all(arguments));
                let inner = self.flattened(&each);
                let inner = if name == "flat" {
                    inner
                } else {
                    &(&self.flattened(&inner) | &each) | &all(arguments)
                };
                self.array(&if name == "concat" {
                    &each | &added
                } else {
                    inner
                })
            }
            "push" | "unshift" | "add" | "fill" | "splice" => {
                self.add_elements(
                    id,
                    &if name == "fill" {
                        first
                    } else {
                        all(arguments
                            .get(if name == "splice" { 2 } else { 0 }..)
                            .unwrap_or_default())
                    },
                );
                if matches!(name, "push" | "unshift") {
                    other()
                } else {
                    this
                }
            }
            "includes" | "indexOf" | "lastIndexOf" => {
                self.compare(&each, &first);
                other()
            }
            "has" | "delete" | "get" => {
                self.compare(&keys, &first);
                if name == "get" { each } else { other() }
            }
            "set" => {
                self.add_keys(id, &first);
                self.add_elements(id, &second);
                this
            }
            "keys" => self.array(&keys),
            "entries" => {
                let pairs = self.pair(&keys, &each);
                self.array(&pairs)
            }
            "union" | "intersection" | "difference" | "symmetricDifference" => {
                let theirs = self.iterate(&first);
                self.compare(&each, &theirs);
                self.collection(Shape::Set, &Values::new(), &(&each | &theirs))
            }
            "join" | "toString" => &self.text_of(&this, false) | &other(),
            "clear" => Values::new(),
            _ => return None,
        })
    }
}
