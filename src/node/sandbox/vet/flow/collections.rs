//! How the methods of arrays, sets and maps move values.

use super::state::{Atom, Flow, Values, all, nth, other};
use crate::node::sandbox::vet::steps::{Equality, Operation, Shape};

impl Flow<'_> {
    pub(super) fn collection(&mut self, shape: Shape, keys: &Values, elements: &Values) -> Values {
        let id = self.site(2, shape);
        self.add_keys(id, keys);
        self.add_elements(id, elements);
        [Atom::Object(id)].into()
    }

    pub(super) fn array(&mut self, elements: &Values) -> Values {
        self.collection(Shape::Array, &Values::new(), elements)
    }

    /// What the method gives, if it is one of those that are followed.
    pub(super) fn collection_method(
        &mut self,
        id: usize,
        name: &str,
        arguments: &[Values],
    ) -> Option<Values> {
        let this = Values::from([Atom::Object(id)]);
        let first = nth(arguments, 0);
        let second = nth(arguments, 1);
        let each = self.contents(id);
        let keys = self.keys_of_collection(id);
        if matches!(
            name,
            "sort" | "reverse" | "shift" | "unshift" | "splice" | "copyWithin"
        ) {
            self.add_elements(id, &each);
        }
        Some(match name {
            "forEach" | "some" | "every" | "findIndex" | "findLastIndex" => {
                self.visit(id, arguments);
                other()
            }
            "find" | "findLast" => {
                self.visit(id, arguments);
                each
            }
            "filter" => {
                self.visit(id, arguments);
                self.array(&each)
            }
            "map" => {
                let mapped = self.visit(id, arguments);
                self.array(&mapped)
            }
            "flatMap" => {
                let mapped = self.visit(id, arguments);
                let items = self.flattened(&mapped);
                self.array(&items)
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
                    self.operate(Operation::Sort, None, [each.clone(), Values::new()]);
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
            "flat" if arguments.is_empty() => {
                let items = self.flattened(&each);
                self.array(&items)
            }
            "flat" => {
                let all_levels = self.reach(&each, |shape| shape == Shape::Array);
                self.array(&all_levels)
            }
            "concat" => {
                let added = self.flattened(&all(arguments));
                self.array(&(&each | &added))
            }
            "with" | "toSpliced" => self.array(&(&each | &all(arguments))),
            "push" | "unshift" => {
                self.add_elements(id, &all(arguments));
                other()
            }
            "add" | "fill" => {
                self.add_elements(id, &first);
                this
            }
            "splice" => {
                self.add_elements(id, &all(arguments.get(2..).unwrap_or_default()));
                this
            }
            "includes" | "indexOf" | "lastIndexOf" => {
                self.search(&each, &first);
                other()
            }
            "has" | "delete" | "get" => {
                self.search(&keys, &first);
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
                self.search(&each, &theirs);
                self.collection(Shape::Set, &Values::new(), &(&each | &theirs))
            }
            "join" | "toString" => &self.text_of(&this) | &other(),
            "clear" => Values::new(),
            _ => return None,
        })
    }

    fn keys_of_collection(&mut self, id: usize) -> Values {
        match self.objects[id].shape {
            Shape::Map => self.objects[id].keys.clone(),
            Shape::Set => self.contents(id),
            Shape::Array | Shape::Record => other(),
        }
    }

    /// Calls the first argument on each item. A second argument becomes its `this`.
    fn visit(&mut self, id: usize, arguments: &[Values]) -> Values {
        let each = self.contents(id);
        let keys = self.keys_of_collection(id);
        self.escape(&nth(arguments, 1));
        self.call(&nth(arguments, 0), &[each, keys, [Atom::Object(id)].into()])
    }

    /// Looks for `wanted` among `items`, with no conversion.
    fn search(&mut self, items: &Values, wanted: &Values) {
        self.compare(items, wanted);
        let operation = Operation::Equal(Equality::default());
        self.operate(operation, None, [items.clone(), wanted.clone()]);
    }

    /// `values`, with each array among them replaced by what it holds.
    fn flattened(&mut self, values: &Values) -> Values {
        let (arrays, rest): (Values, Values) = values
            .iter()
            .cloned()
            .partition(|atom| self.shape(atom) == Some(Shape::Array));
        &self.iterate(&arrays) | &rest
    }
}
