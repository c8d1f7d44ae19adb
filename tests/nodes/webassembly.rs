//! WebAssembly guests, honest and not.

use serde_json::json;

use crate::harness::*;

const WASI: [(&str, &str); 14] = [
    ("fd_write", "(param i32 i32 i32 i32) (result i32)"),
    ("fd_read", "(param i32 i32 i32 i32) (result i32)"),
    ("fd_close", "(param i32) (result i32)"),
    ("fd_seek", "(param i32 i64 i32 i32) (result i32)"),
    ("fd_prestat_get", "(param i32 i32) (result i32)"),
    ("fd_prestat_dir_name", "(param i32 i32 i32) (result i32)"),
    ("fd_fdstat_get", "(param i32 i32) (result i32)"),
    ("environ_get", "(param i32 i32) (result i32)"),
    ("environ_sizes_get", "(param i32 i32) (result i32)"),
    ("args_get", "(param i32 i32) (result i32)"),
    ("args_sizes_get", "(param i32 i32) (result i32)"),
    ("clock_time_get", "(param i32 i64 i32) (result i32)"),
    ("proc_exit", "(param i32)"),
    ("random_get", "(param i32 i32) (result i32)"),
];

/// A module with the 14 imports and `more`, whose `_start` is `body`.
/// `$say` writes some bytes to a descriptor.
fn module(more: &str, body: &str) -> Vec<u8> {
    let imports: String = WASI
        .map(|(name, kind)| {
            format!(r#"(import "wasi_snapshot_preview1" "{name}" (func ${name} {kind}))"#)
        })
        .concat();
    let text = format!(
        r#"(module {imports} {more} (memory (export "memory") 2) (data (i32.const 16) "7")
        (func $say (param i32 i32 i32)
            (i32.store (i32.const 0) (local.get 1)) (i32.store (i32.const 4) (local.get 2))
            (drop (call $fd_write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8))))
        (func $seven (call $say (i32.const 1) (i32.const 16) (i32.const 1)))
        (func (export "_start") {body}))"#
    );
    wat::parse_str(text).expect("valid")
}

fn run(world: &World, node: &Process, module: &[u8], flags: &[&str]) -> Output {
    let file = world.write("guest.wasm", module);
    world.liop(
        "agent",
        &[
            &["run", "d", &file, "--json", "--peer", node.address()],
            flags,
        ]
        .concat(),
    )
}

#[test]
fn the_text_example_reads_raw_columns_and_pays_for_them() {
    let world = World::new();
    let node = world.serve(
        "node",
        &format!("x,y\n{}", "1.5,0\n,1\n-8,2\n".repeat(9000)),
        "columns.x.valid = ['-8']",
        &[],
    );
    let guest = wat::parse_str(include_str!("../../examples/guests/mean.wat")).expect("valid");
    let answer = run(
        &world,
        &node,
        &guest,
        &[
            "--columns",
            "x",
            "--encoding",
            "columns",
            "--receipt",
            "r.json",
        ],
    )
    .answer();
    assert_eq!(
        (&answer["result"], &answer["budget"]["columns"]),
        (
            &json!({ "thousandths": -3250 }),
            &json!({ "x": 24, "y": 25 })
        )
    );
    world
        .liop(
            "agent",
            &["verify", "r.json", "--logic", "guest.wasm", "--json"],
        )
        .answer();
}

#[test]
#[ignore = "needs clang, lld and wasi-libc"]
fn the_c_example_reads_json_lines() {
    let world = World::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/guests/mean.c");
    let mut clang = std::process::Command::new("clang");
    clang.args([
        "--target=wasm32-wasi",
        "--sysroot=/usr",
        "-O2",
        "-Wall",
        "-Wextra",
        "-Werror",
        source,
        "-o",
    ]);
    assert!(
        clang
            .arg(world.path("mean.wasm"))
            .status()
            .expect("clang runs")
            .success()
    );
    let node = world.serve("node", &patients(0..6000), "", &[]);
    let guest = std::fs::read(world.path("mean.wasm")).expect("built");
    assert_eq!(
        run(&world, &node, &guest, &["--columns", "age"]).result(),
        json!({ "count": 6000, "mean": 49.5 })
    );
}

#[test]
fn both_encodings_are_as_the_manual_says() {
    let world = World::new();
    let node = world.serve(
        "node",
        &format!("t,b\nab,true\n,false\n{}", "c,true\n".repeat(60)),
        "",
        &["--dev"],
    );
    let echo = module(
        "",
        "(i32.store (i32.const 0) (i32.const 64)) (i32.store (i32.const 4) (i32.const 4096))
        (drop (call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
        (call $say (i32.const 2) (i32.const 64) (i32.load (i32.const 8))) (call $seven)",
    );
    let read = |encoding| {
        run(
            &world,
            &node,
            &echo,
            &[
                "--columns",
                "t,b",
                "--input",
                "k=[1]",
                "--encoding",
                encoding,
            ],
        )
        .answer()["console"]
            .clone()
    };
    let header = concat!(
        r#"{"version":1,"encoding":"jsonl","rows":62,"#,
        r#""columns":[{"name":"t","type":"text"},{"name":"b","type":"boolean"}],"#,
        r#""inputs":{"k":[1]}}"#
    );
    let lines = read("jsonl");
    assert_eq!(
        [&lines[0], &lines[1], &lines[2]],
        [header, r#"{"t":"ab","b":true}"#, r#"{"t":null,"b":false}"#]
    );
    let raw = read("columns");
    assert_eq!(raw[0].as_str().map(|line| line.len() % 8), Some(7));
    assert!(raw[1].as_str().is_some_and(|bytes| {
        bytes.starts_with("\x02\0\0\0ab\u{fffd}\u{fffd}\u{fffd}\u{fffd}\x01\0\0\0c")
    }));
}

#[test]
fn all_14_imports_work_and_show_nothing_of_the_host() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let zero = |what: &str| format!("(if {what} (then unreachable))");
    let body = [
        zero("(call $clock_time_get (i32.const 0) (i64.const 0) (i32.const 64))"),
        zero("(i64.ne (i64.load (i32.const 64)) (i64.const 0))"),
        zero("(call $environ_sizes_get (i32.const 64) (i32.const 68))"),
        zero("(i32.load (i32.const 64))"),
        zero("(call $environ_get (i32.const 64) (i32.const 128))"),
        zero("(call $args_sizes_get (i32.const 64) (i32.const 68))"),
        zero("(call $args_get (i32.const 64) (i32.const 128))"),
        zero("(call $random_get (i32.const 64) (i32.const 8))"),
        zero("(call $fd_fdstat_get (i32.const 1) (i32.const 64))"),
        zero("(i32.eqz (call $fd_prestat_get (i32.const 3) (i32.const 64)))"),
        zero("(i32.eqz (call $fd_prestat_dir_name (i32.const 3) (i32.const 64) (i32.const 8)))"),
        zero("(i32.eqz (call $fd_seek (i32.const 0) (i64.const 0) (i32.const 0) (i32.const 64)))"),
        "(i32.store (i32.const 0) (i32.const 64)) (i32.store (i32.const 4) (i32.const 8))".into(),
        zero("(call $fd_read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8))"),
        zero("(call $fd_close (i32.const 0))"),
        "(call $seven) (call $proc_exit (i32.const 0)) unreachable".into(),
    ];
    assert_eq!(
        run(&world, &node, &module("", &body.concat()), &[]).result(),
        7
    );
}

#[test]
fn allow_env_passes_only_the_listed_variables() {
    let world = World::new();
    let config = world.config("node", &patients(0..60), "limits = { allow_env = true }");
    let mut command = world.command("node", &["serve", "--dev", "--config", &config]);
    command
        .env_clear()
        .envs([("USER", "ana"), ("TOKEN", "secret"), ("TERM", "() { :; }")])
        .args(["--home", "node"]);
    let guest = module(
        "",
        "(drop (call $environ_sizes_get (i32.const 32) (i32.const 36)))
        (drop (call $environ_get (i32.const 64) (i32.const 128)))
        (call $say (i32.const 2) (i32.const 128) (i32.load (i32.const 36))) (call $seven)",
    );
    assert_eq!(
        run(&world, &world.spawn("node", command), &guest, &[]).answer()["console"],
        json!(["USER=ana\0"])
    );
}

#[test]
fn hostile_modules_are_refused_and_the_node_goes_on() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), AMPLE, &[]);
    let import =
        |name: &str, kind: &str| format!(r#"(import "wasi_snapshot_preview1" "{name}" {kind})"#);
    let closes = |times| import("fd_close", "(func (param i32) (result i32))").repeat(times);
    let slow = "(block (loop (br_if 1 (i32.load (i32.const 0)))
        (local.set 0 (i32.add (local.get 0) (i32.load (local.get 0)))) (br_if 0 (local.get 0))))";
    for (guest, code, named) in [
        (
            module(&import("path_open", "(func)"), ""),
            "sandbox_violation",
            "path_open",
        ),
        (
            module(&import("fd_read", "(global i32)"), ""),
            "sandbox_violation",
            "fd_read",
        ),
        (
            module(r#"(import "env" "memory" (memory 1))"#, ""),
            "sandbox_violation",
            "env.memory",
        ),
        (
            module(&closes(115), "(call $seven)"),
            "sandbox_violation",
            "128",
        ),
        (module("", "(loop (br 0))"), "limit_exceeded", ""),
        (
            module("", "(loop (drop (memory.grow (i32.const 100))) (br 0))"),
            "limit_exceeded",
            "",
        ),
        (
            module(
                "",
                "(loop (call $say (i32.const 1) (i32.const 0) (i32.const 65536)) (br 0))",
            ),
            "limit_exceeded",
            "",
        ),
        (
            module("", &format!("(local i32) {}", slow.repeat(200_000))),
            "limit_exceeded",
            "compiled",
        ),
        (
            module("", "(call $seven) (call $proc_exit (i32.const 1))"),
            "logic_failed",
            "",
        ),
        (
            module(
                r#"(data (i32.const 32) "\"ana@clinic.org\"")"#,
                "(call $say (i32.const 1) (i32.const 32) (i32.const 16))",
            ),
            "egress_violation",
            "",
        ),
        (
            b"\0asm\x01\0\0\0\xff".to_vec(),
            "invalid_logic",
            "malformed",
        ),
    ] {
        assert!(
            run(&world, &node, &guest, &[])
                .refusal(3, code)
                .contains(named),
            "{code} {named}"
        );
    }
    assert_eq!(
        run(&world, &node, &module(&closes(114), "(call $seven)"), &[]).result(),
        7
    );
}

#[test]
fn a_module_of_8_mib_runs_and_a_larger_one_is_too_large() {
    let world = World::new();
    let node = world.serve(
        "node",
        &patients(0..60),
        "",
        &["--listen", "/ip4/127.0.0.1/tcp/0/ws"],
    );
    let padded = |bytes| {
        module(
            &format!(r#"(data "{}")"#, "x".repeat(bytes)),
            "(call $seven)",
        )
    };
    assert_eq!(
        run(&world, &node, &padded((8 << 20) - 2000), &[]).result(),
        7
    );
    run(&world, &node, &padded(8 << 20), &[]).refusal(3, "too_large");
}
