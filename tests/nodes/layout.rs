//! The source keeps to its layers, has no import cycle, and names flags only in the command line.
//!
//! An import counts against the file that defines the item, whatever `pub use` it came through.
//! Test modules are exempt.

mod source;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use source::{Names, Source};

/// Each imports only from those before it.
const LAYERS: [&str; 12] = [
    "base", "query", "stats", "study", "protocol", "mesh", "agent", "node", "mcp", "embedded",
    "console", "cli",
];

/// For each file or folder, its siblings that it imports from, each with one import that does so.
type Graph = BTreeMap<String, BTreeMap<String, String>>;

fn ours() -> Source {
    Source::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

fn layer(module: &Names) -> usize {
    let Some(top) = module.first() else {
        return LAYERS.len();
    };
    let place = LAYERS.iter().position(|layer| layer == top);
    place.unwrap_or_else(|| panic!("`{top}` is in no layer"))
}

fn upward_imports(source: &Source) -> Vec<String> {
    let imports = source.imports();
    let upward = imports.iter().filter(|(from, to)| layer(from) < layer(to));
    upward.map(|(from, to)| arrow(from, to)).collect()
}

/// The imports that lie on a cycle. An import joins the two files or folders at which the paths of
/// its ends part, so a cycle between folders is found even if no two files form one.
fn cyclic_imports(source: &Source) -> Vec<String> {
    let mut graph = Graph::new();
    for (from, to) in source.imports() {
        let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
        let siblings = graph.entry(part(&from, shared)).or_default();
        siblings.insert(part(&to, shared), arrow(&from, &to));
    }
    let mut cyclic = Vec::new();
    for (from, targets) in &graph {
        for (to, example) in targets {
            if reaches(&graph, to, from) {
                cyclic.push(example.clone());
            }
        }
    }
    cyclic
}

/// The entry of the folder at `depth` that holds `module`.
fn part(module: &Names, depth: usize) -> String {
    match module.get(..=depth) {
        Some(names) => names.join("/"),
        None => format!("{}/mod.rs", module.join("/")),
    }
}

fn reaches(graph: &Graph, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut waiting = vec![start];
    while let Some(next) = waiting.pop() {
        if seen.insert(next)
            && let Some(targets) = graph.get(next)
        {
            waiting.extend(targets.keys().map(String::as_str));
        }
    }
    seen.contains(goal)
}

fn stray_flags(source: &Source) -> Vec<String> {
    let flags: BTreeSet<_> = source.files.values().flat_map(|file| &file.flags).collect();
    assert!(!flags.is_empty(), "no flag was recognised");
    let mut stray = Vec::new();
    for (module, file) in &source.files {
        if module.first().is_some_and(|top| top == "cli") {
            continue;
        }
        for text in &file.strings {
            for word in text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-') {
                if flags.contains(&word.to_owned()) {
                    stray.push(format!("{}: {word}", module.join("/")));
                }
            }
        }
    }
    stray
}

fn arrow(from: &Names, to: &Names) -> String {
    format!("{} -> {}", from.join("/"), to.join("/"))
}

#[track_caller]
fn assert_none(faults: Vec<String>) {
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn each_layer_imports_only_from_those_before_it() {
    assert_none(upward_imports(&ours()));
}

#[test]
fn no_files_or_folders_import_one_another_in_a_cycle() {
    assert_none(cyclic_imports(&ours()));
}

#[test]
fn only_the_command_line_names_a_flag() {
    assert_none(stray_flags(&ours()));
}

#[test]
fn these_checks_see_through_exports_macros_and_folders_and_skip_tests() {
    let folder = tempfile::tempdir().expect("a folder");
    for (name, text) in [
        ("lib.rs", "mod base; mod cli; mod node; pub use cli::Run;"),
        ("cli.rs", "pub struct Run { #[arg(long)] dry_run: bool }"),
        (
            "base.rs",
            r#"fn f() { format!("pass --dry-run", crate::Run::new()) }"#,
        ),
        (
            "node/mod.rs",
            "mod a; mod b; mod c; pub use b::B; pub use c::*;",
        ),
        ("node/a/mod.rs", "mod x; mod y; pub use y::Y;"),
        ("node/a/x.rs", "use crate::node::B;"),
        ("node/a/y.rs", "pub struct Y;"),
        ("node/b.rs", "use super::C; pub struct B(super::a::Y);"),
        (
            "node/c.rs",
            "pub struct C; #[cfg(test)] mod tests { use crate::node::B; }",
        ),
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().expect("a folder")).expect("made");
        std::fs::write(path, text).expect("written");
    }
    let source = Source::read(folder.path());
    assert_eq!(upward_imports(&source), ["base -> cli"]);
    assert_eq!(
        cyclic_imports(&source),
        ["node/a/x -> node/b", "node/b -> node/a/y"]
    );
    assert_eq!(stray_flags(&source), ["base: --dry-run"]);
}
