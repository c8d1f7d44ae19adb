//! What JavaScript can and cannot do.

mod engine;
mod habits;

use liop::Code;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn every_listed_global_is_an_error_that_names_it() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &["--dev"]);
    let site = world.site("agent", &node).await;
    let listed = "require process global globalThis Buffer setTimeout setInterval setImmediate
        queueMicrotask eval Function SharedArrayBuffer Date ArrayBuffer Uint8Array Int8Array
        Uint16Array Int16Array Uint32Array Int32Array Float32Array Float64Array BigInt64Array
        BigUint64Array DataView fetch WebAssembly importScripts";
    for name in listed.split_whitespace() {
        let error = site
            .run(&js(&format!("return {{ v: String({name}) }}")))
            .await
            .expect_err(name);
        assert!(
            error.code() == Code::SandboxViolation && error.to_string().contains(name),
            "{error}"
        );
        assert!(name != "Date" || error.to_string().contains("ISO 8601"));
        assert!(
            site.run(&js(&format!("{name} = 1; return 1")))
                .await
                .is_err()
        );
        assert!(site.run(&js("return 1").input(name, 1)).await.is_err());
        // `typeof` passes vetting, so this shows that the global is really gone.
        assert_eq!(
            site.run(&js(&format!("return typeof {name}")))
                .await
                .expect(name)
                .result(),
            "undefined"
        );
    }
}

#[tokio::test]
async fn writing_to_any_built_in_throws_a_type_error() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let site = world.site("agent", &node).await;
    let named = [
        "Object", "Array", "String", "Number", "Boolean", "RegExp", "Map", "Set", "Promise",
        "Error",
    ];
    let others = [
        "Object.getPrototypeOf(() => 1)",
        "Math",
        "JSON",
        "Object.getPrototypeOf([].values())",
        "records[0]",
        "env",
    ];
    for target in named
        .map(|name| format!("{name}.prototype"))
        .into_iter()
        .chain(others.map(String::from))
    {
        for key in ["fresh", "toString"] {
            let code = format!(
                "try {{ {target}.{key} = 1; return false }} \
                 catch (e) {{ return e instanceof TypeError }}"
            );
            assert_eq!(
                site.run(&js(&code)).await.expect(&code).result(),
                true,
                "{code}"
            );
        }
    }
}

#[tokio::test]
async fn nothing_of_one_run_is_seen_by_the_next() {
    let world = World::new();
    // The larger table stays loaded in its template.
    for (home, rows) in [("small", 60), ("large", 6000)] {
        let node = world.serve(home, &patients(0..rows), "", &[]);
        let site = world.site("agent", &node).await;
        let meddle = js(
            "const seen = [records.length, records[0].age, records.mark ?? 0, Math.random()];
            records.reverse(); records.pop(); records.mark = 1; return seen",
        );
        let mut draws = Vec::new();
        for turn in 0..4 {
            let mut seen = site
                .run(&meddle.clone().input("turn", turn))
                .await
                .expect("answered")
                .result()
                .as_array()
                .expect("a list")
                .clone();
            draws.extend(seen.pop());
            assert_eq!(json!(seen), json!([rows, 20, 0]));
        }
        assert!(draws.iter().any(|draw| *draw != draws[0]));
    }
}

#[test]
fn a_promise_is_a_result_and_a_rejection_or_no_number_is_a_failure() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    assert_eq!(
        world
            .run(
                &node,
                "async function liop_main(env) { return { n: await env.k } }",
                &["--input", "k=7"]
            )
            .result()["n"],
        7
    );
    for code in [
        "return Promise.reject(1)",
        "return { n: 0 / 0 }",
        "return { n: [1 / 0] }",
        "return new Map()",
        "1",
    ] {
        world.run(&node, code, &[]).refusal(3, "logic_failed");
    }
}

#[test]
fn a_count_and_mean_over_100_000_rows_of_8_fields_is_answered() {
    let world = World::new();
    let rows: String = (0..100_000)
        .map(|i| format!("{},{i},{i},{i},{i},{i},x{},true\n", i % 100, i % 7))
        .collect();
    let node = world.serve("node", &format!("a,b,c,d,e,f,g,h\n{rows}"), "", &[]);
    let code = "return { count: records.length,
        mean: records.reduce((s, r) => s + r.a, 0) / records.length }";
    for flags in [&[][..], &["--columns", "a,b,c,d,e,f,g,h"]] {
        assert_eq!(
            world.run(&node, code, flags).result(),
            json!({ "count": 100_000, "mean": 49.5 })
        );
    }
}

#[test]
fn a_tiny_number_keeps_its_digits() {
    let world = World::new();
    let node = world.serve("node", &patients(0..60), "", &[]);
    let digits = world
        .run(
            &node,
            "return [1.234e-120.toPrecision(3), 12.345.toPrecision(3)]",
            &[],
        )
        .result();
    assert_eq!(digits, json!(["1.23e-120", "12.3"]));
    let p_value = world.run(&node, "return { p: 1e-7 }", &[]).result();
    assert_eq!(p_value, json!({ "p": 1e-7 }));
}
