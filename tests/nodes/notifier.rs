//! The command and the webhook that tell a steward that something waits.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::console::{hold, reviewed_node};
use crate::harness::*;
use crate::recovery::refused_start;

const PROGRAM: &str = "let n = 0; for (const r of records) n += r.age % 7; return { marker: n }";

/// The next call of a webhook, which has no answer yet, and its body.
fn next_call(listener: &TcpListener) -> (TcpStream, Value) {
    let mut reader = BufReader::new(listener.accept().expect("a call").0);
    let mut length = 0;
    for line in reader.by_ref().lines() {
        let line = line.expect("a line").to_lowercase();
        if line.is_empty() {
            break;
        }
        if let Some(number) = line.strip_prefix("content-length: ") {
            length = number.parse().expect("a length");
        }
    }
    let mut body = vec![0; length];
    reader.read_exact(&mut body).expect("a body");
    let message = serde_json::from_slice(&body).expect("JSON");
    (reader.into_inner(), message)
}

fn answer(mut call: TcpStream, status: u16) {
    write!(call, "HTTP/1.1 {status} x\r\nContent-Length: 0\r\n\r\n").expect("sent");
}

fn problems(world: &World) -> String {
    world.steward(&["status"]).answer()["health"]["problems"].to_string()
}

#[test]
fn a_command_gets_a_count_and_nothing_that_the_agent_wrote() {
    let world = World::new();
    let script = "{ cat; env; echo \"$0\"; } > new; mv new told";
    let settings = format!("notify.command = ['sh', '-c', '{script}', '$HOME; x']");
    let node = reviewed_node(&world, &settings);
    hold(&world, &node, PROGRAM, &["--input", "marker=1"]);
    eventually("the command has run", || world.path("told").exists());
    let told = std::fs::read_to_string(world.path("told")).expect("text");
    let line = format!(
        "1 query waits for your review at the liop node {}.\n",
        node.peer
    );
    assert!(told.starts_with(&line) && told.ends_with("\n$HOME; x\n"));
    assert!(told.contains("LIOP_WAITING=1\n") && !told.contains("marker"));
}

#[test]
fn a_webhook_that_hangs_or_fails_holds_up_no_query_and_is_called_again() {
    let world = World::new();
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
    let address = listener.local_addr().expect("an address");
    let settings = format!("notify = {{ webhook = 'http://{address}/s3cret', pause_seconds = 1 }}");
    let node = reviewed_node(&world, &settings);
    hold(&world, &node, PROGRAM, &[]);
    let (call, message) = next_call(&listener);
    let text = format!(
        "1 query waits for your review at the liop node {}.",
        node.peer
    );
    assert_eq!(
        message,
        json!({ "text": text, "waiting": 1, "node": node.peer })
    );

    hold(&world, &node, PROGRAM, &["--input", "turn=2"]);
    answer(call, 500);
    let (call, message) = next_call(&listener);
    assert_eq!(message["waiting"], 2);
    let problem = problems(&world);
    assert!(problem.contains("could not be told") && !problem.contains("s3cret"));
    answer(call, 204);
    eventually("the problem is gone", || problems(&world) == "[]");

    // What still waits is told of at the next start.
    drop(node);
    drop(listener);
    let listener = TcpListener::bind(address).expect("the same port");
    let _node = reviewed_node(&world, &settings);
    assert_eq!(next_call(&listener).1["waiting"], 2);
}

#[test]
fn a_mistake_in_the_settings_stops_the_start() {
    let world = World::new();
    world.write("t.csv", "x\n1\n");
    for (setting, told) in [
        ("webhok = ''", "`webhook`"),
        ("pause_seconds = 0", "from 1"),
    ] {
        let config = format!("[node.notify]\n{setting}\n[[dataset]]\nname = 'd'\npath = 't.csv'");
        let error = refused_start(&world, &world.write("node.toml", config));
        assert!(error.contains(told), "{error}");
    }
}
