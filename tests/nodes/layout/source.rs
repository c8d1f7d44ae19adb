//! Reads a crate's source, but for its tests, and finds the file that defines what a path names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use syn::buffer::{Cursor, TokenBuffer};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, Meta, UseTree};

/// A module's names from the root down, or the segments of a path as it was written.
pub type Names = Vec<String>;

/// Above any honest chain of `use` lines.
const MAX_HOPS: usize = 12;

pub struct Source {
    pub files: BTreeMap<Names, File>,
}

/// A file, with the modules that are written inside it.
#[derive(Default)]
pub struct File {
    /// The paths that it uses.
    paths: Vec<Names>,
    pub strings: Vec<String>,
    /// The long flags that clap derives from its fields.
    pub flags: Vec<String>,
    children: Vec<String>,
    defined: BTreeSet<String>,
    aliases: BTreeMap<String, Names>,
    globs: Vec<Names>,
    /// How many inline modules the visitor is in.
    depth: usize,
}

impl Source {
    pub fn read(folder: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut waiting = vec![Names::new()];
        while let Some(module) = waiting.pop() {
            let path = path_of(folder, &module);
            let text = std::fs::read_to_string(&path).expect("a source file");
            let mut file = File::default();
            file.visit_file(&syn::parse_file(&text).expect("Rust"));
            for child in &file.children {
                waiting.push(joined(&module, child));
            }
            files.insert(module, file);
        }
        Self { files }
    }

    /// Each file, with each other file that it takes something from.
    pub fn imports(&self) -> BTreeSet<(Names, Names)> {
        let mut imports = BTreeSet::new();
        for (module, file) in &self.files {
            for path in &file.paths {
                if let Some(target) = self.resolve(module, path, MAX_HOPS)
                    && target != *module
                {
                    imports.insert((module.clone(), target));
                }
            }
        }
        imports
    }

    /// The file that defines `path`, as `module` sees it. Another crate's item has none.
    fn resolve(&self, module: &[String], path: &[String], hops: usize) -> Option<Names> {
        let Some((name, rest)) = path.split_first() else {
            return Some(module.to_vec());
        };
        let file = self.files.get(module)?;
        // A function may have the name of the module that it is exported from.
        let is_exported = rest.is_empty() && file.aliases.contains_key(name);
        match name.as_str() {
            "crate" => self.resolve(&[], rest, hops),
            "self" => self.resolve(module, rest, hops),
            "super" => self.resolve(module.split_last()?.1, rest, hops),
            _ if file.children.contains(name) && !is_exported => {
                self.resolve(&joined(module, name), rest, hops)
            }
            _ if file.defined.contains(name) => Some(module.to_vec()),
            _ => {
                let hops = hops.checked_sub(1)?;
                if let Some(alias) = file.aliases.get(name) {
                    return self.resolve(module, &[alias, rest].concat(), hops);
                }
                // A glob of an enum's variants would else be taken to hold every name.
                let mut globs = file.globs.iter().filter(|glob| names_a_module(glob));
                globs.find_map(|glob| self.resolve(module, &[glob, path].concat(), hops.min(4)))
            }
        }
    }
}

impl File {
    fn add_use(&mut self, mut path: Names, tree: &UseTree, is_export: bool) {
        let (name, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_export);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(self.seen_from_file(path)),
            UseTree::Name(leaf) => (&leaf.ident, None),
            UseTree::Rename(leaf) => (&leaf.ident, Some(leaf.rename.to_string())),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let path = self.seen_from_file(path);
        let alias = alias.or(path.last().cloned()).expect("a name");
        // To export what a child defines is not to use it.
        if !(is_export && self.children.contains(&path[0])) {
            self.paths.push(path.clone());
        }
        self.aliases.insert(alias, path);
    }

    /// Inside an inline module, the first `super` is this same file.
    fn seen_from_file(&self, mut path: Names) -> Names {
        for name in path.iter_mut().take(self.depth) {
            if name == "super" {
                *name = "self".into();
            }
        }
        path
    }

    fn add_path(&mut self, path: Names) {
        // A single name is a local one, or came by a `use` that is counted already.
        let is_type = path
            .first()
            .is_some_and(|name| name.starts_with(char::is_uppercase));
        if path.len() > 1 || is_type {
            self.paths.push(self.seen_from_file(path));
        }
    }

    /// Finds the strings and the paths among a macro's arguments, which `syn` does not parse.
    fn scan(&mut self, mut cursor: Cursor) {
        let mut path = Names::new();
        let mut colons = 0;
        while let Some((_, next)) = cursor.token_tree() {
            let is_colon = cursor
                .punct()
                .is_some_and(|(mark, _)| mark.as_char() == ':');
            if !is_colon && colons != 2 {
                self.add_path(std::mem::take(&mut path));
            }
            colons = if is_colon { colons + 1 } else { 0 };
            if let Some((name, _)) = cursor.ident() {
                path.push(name.to_string());
            } else if let Some((literal, _)) = cursor.literal() {
                self.visit_lit(&syn::Lit::new(literal));
            } else if let Some((inside, ..)) = cursor.any_group() {
                self.scan(inside);
            }
            cursor = next;
        }
        self.add_path(path);
    }
}

impl Visit<'_> for File {
    fn visit_item(&mut self, item: &Item) {
        let (attributes, name) = match item {
            Item::Const(item) => (&item.attrs, Some(&item.ident)),
            Item::Enum(item) => (&item.attrs, Some(&item.ident)),
            Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
            Item::Impl(item) => (&item.attrs, None),
            Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
            Item::Mod(item) => (&item.attrs, item.content.as_ref().map(|_| &item.ident)),
            Item::Static(item) => (&item.attrs, Some(&item.ident)),
            Item::Struct(item) => (&item.attrs, Some(&item.ident)),
            Item::Trait(item) => (&item.attrs, Some(&item.ident)),
            Item::Type(item) => (&item.attrs, Some(&item.ident)),
            Item::Use(item) => (&item.attrs, None),
            _ => return visit::visit_item(self, item),
        };
        if !is_for_tests(attributes) {
            self.defined.extend(name.map(ToString::to_string));
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        if !is_for_tests(&method.attrs) {
            visit::visit_impl_item_fn(self, method);
        }
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        if module.content.is_none() {
            return self.children.push(module.ident.to_string());
        }
        self.depth += 1;
        visit::visit_item_mod(self, module);
        self.depth -= 1;
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_export = !matches!(item.vis, syn::Visibility::Inherited);
        self.add_use(Names::new(), &item.tree, is_export);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(
            path.segments
                .iter()
                .map(|part| part.ident.to_string())
                .collect(),
        );
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(TokenBuffer::new2(call.tokens.clone()).begin());
    }

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.strings.push(text.value());
    }

    fn visit_field(&mut self, field: &syn::Field) {
        if let Some(name) = &field.ident
            && mentions(&field.attrs, "arg", "long")
        {
            self.flags.push(format!("--{name}").replace('_', "-"));
        }
        visit::visit_field(self, field);
    }

    /// Doc comments are attributes, and no user reads them.
    fn visit_attribute(&mut self, _: &Attribute) {}

    /// `pub(super)` imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    mentions(attributes, "cfg", "test")
}

/// Whether an attribute `name` has `word` among its arguments.
fn mentions(attributes: &[Attribute], name: &str, word: &str) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) if list.path.is_ident(name) => {
            let arguments = list.tokens.to_string();
            let mut words = arguments.split(|c: char| !c.is_alphanumeric());
            words.any(|other| other == word)
        }
        _ => false,
    })
}

fn names_a_module(path: &[String]) -> bool {
    path.last()
        .is_some_and(|name| name.starts_with(char::is_lowercase))
}

fn joined(module: &[String], child: &str) -> Names {
    [module, &[child.to_owned()]].concat()
}

fn path_of(folder: &Path, module: &[String]) -> PathBuf {
    if module.is_empty() {
        return folder.join("lib.rs");
    }
    let stem = folder.join(module.join("/"));
    let file = stem.with_extension("rs");
    if file.exists() {
        file
    } else {
        stem.join("mod.rs")
    }
}
