// How a start and `audit list --limit 10` grow with the audit log.
//
//     node benches/long_log.mjs target/release/liop 1000 1000000
//
// A real node answers one query. Its entry is then repeated, chained and signed with the node's
// key, in parts as the node writes them. The current part is nearly full, which is the slowest
// case. A million entries take about 2.5 GB of the temporary folder.

import { execFileSync, spawn } from "node:child_process";
import { createHash, createHmac, createPrivateKey, sign } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const [LIOP, ...SIZES] = process.argv.slice(2);
const RUNS = 11;
const PART_BYTES = 950_000;
const ED25519_PKCS8 = Buffer.from("302e020100300506032b657004220420", "hex");
// Node cannot ask what a child used.
const MEASURE = `import resource, subprocess, sys, time
start = time.monotonic()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print((time.monotonic() - start) * 1000, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)`;

const liop = (home, ...args) => JSON.parse(execFileSync(LIOP, ["--json", "--home", home, ...args]));
const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1];

function transcript(...parts) {
  return Buffer.concat(
    parts.flatMap((part) => {
      const length = Buffer.alloc(8);
      length.writeBigUInt64BE(BigInt(part.length));
      return [length, Buffer.from(part)];
    }),
  );
}

function signingKey(home) {
  const root = Buffer.from(readFileSync(join(home, "identity.key"), "utf8").split(" ")[1], "hex");
  const seed = createHmac("sha256", root).update(transcript("ed25519")).digest();
  return createPrivateKey({
    key: Buffer.concat([ED25519_PKCS8, seed]),
    format: "der",
    type: "pkcs8",
  });
}

// Starts a node, calls `meanwhile` once it is ready, and stops it. Gives the start's ms and kB.
async function serve({ home, table, agent }, meanwhile = () => {}) {
  const start = performance.now();
  const args = ["--json", "--home", home, "serve", table, "--allow", agent];
  const child = spawn(LIOP, args, { stdio: ["ignore", "pipe", "ignore"] });
  const [line] = await once(createInterface({ input: child.stdout }), "line");
  const time = performance.now() - start;
  const ready = JSON.parse(line);
  if (ready.error) throw new Error(ready.error.message);
  const memory = readFileSync(`/proc/${child.pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1];
  meanwhile(ready.addresses[0]);
  child.kill();
  await once(child, "exit");
  return [time, Number(memory)];
}

function lengthen(home, size) {
  const log = join(home, "audit/log.jsonl");
  let lines = readFileSync(log, "utf8").trimEnd().split("\n");
  const [load, answer] = lines.map((line) => JSON.parse(line).entry);
  const loads = { t: { rows_hash: load.rows_hash, settings: load.detail.settings } };
  const totals = { text: JSON.stringify({ counters: answer.counters, grants: [], loads }) };
  const checkpoint = {
    kind: "checkpoint",
    outcome: "rolled_over",
    ran: false,
    columns: [],
    totals,
  };
  const perPart = Math.floor(PART_BYTES / (lines[1].length + 1));
  const key = signingKey(home);
  let previous = JSON.parse(lines.at(-1)).hash;
  let first = 1;
  mkdirSync(join(home, "audit/old"));
  for (let seq = lines.length + 1; seq <= size; seq++) {
    const opensAPart = (size + 1 - seq) % perPart === 0;
    if (opensAPart) {
      const name = `audit/old/${String(first).padStart(12, "0")}.jsonl`;
      writeFileSync(join(home, name), `${lines.join("\n")}\n`);
      lines = [];
      first = seq;
    }
    const name = seq.toString(16).padStart(32, "0");
    const event = opensAPart ? checkpoint : { ...answer, request: name, question: name + name };
    const { version, ts, signer } = answer;
    const entry = JSON.stringify({ ...event, version, seq, ts, previous, signer });
    previous = createHash("sha256").update(entry).digest("hex");
    const signature = sign(null, transcript("liop/1 audit", previous), key).toString("hex");
    lines.push(`{"entry":${entry},"hash":"${previous}","signature":"${signature}"}`);
  }
  writeFileSync(log, `${lines.join("\n")}\n`);
  const count = String(size).padStart(20, "0");
  writeFileSync(join(home, "audit/head"), `liop-audit-1 ${count}\n`);
  writeFileSync(join(home, "audit.mark"), `liop-audit-mark-1 ${count} ${previous}\n`);
}

function list(home) {
  const args = ["-c", MEASURE, LIOP, "--home", home, "audit", "list", "--limit", "10"];
  return execFileSync("python3", args, { encoding: "utf8" }).split(" ").map(Number);
}

function summary(runs) {
  const [time, memory] = [0, 1].map((at) => median(runs.map((run) => run[at])));
  return `${Math.round(time)} ms, ${Math.round(memory / 1024)} MB`;
}

const folder = mkdtempSync(join(tmpdir(), "liop-"));
try {
  const table = join(folder, "t.csv");
  writeFileSync(table, ["age", ...Array.from({ length: 100 }, (_, i) => 20 + (i % 60))].join("\n"));
  const analyst = join(folder, "agent");
  const agent = liop(analyst, "id").peer_id;
  const nodes = SIZES.map((size) => ({
    size,
    home: join(folder, size),
    table,
    agent,
    starts: [],
    lists: [],
  }));
  for (const node of nodes) {
    const logic = "return table.aggregate({ age: mean(r => r.age) })";
    await serve(node, (address) => liop(analyst, "run", "t", "--peer", address, "-e", logic));
    lengthen(node.home, Number(node.size));
    rmSync(join(analyst, "known_sites.json"), { force: true });
  }
  execFileSync("sync", ["--file-system", folder]);
  // The sizes take turns, so that other load on the machine falls on all alike.
  for (let run = 0; run < RUNS; run++) {
    for (const node of nodes) {
      node.starts.push(await serve(node));
      node.lists.push(list(node.home));
    }
  }
  console.log("| Entries | A start | `liop audit list --limit 10` |\n|---|---|---|");
  for (const { home, starts, lists } of nodes) {
    const entries = liop(home, "status").audit_entries - RUNS;
    console.log(`| ${entries.toLocaleString("en")} | ${summary(starts)} | ${summary(lists)} |`);
  }
} finally {
  rmSync(folder, { recursive: true });
}
