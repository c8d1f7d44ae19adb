// The official clients get a verified answer from a real node, over both transports.

import assert from "node:assert/strict";
import { join } from "node:path";
import test from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as StdioV2 } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as StdioV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as HttpV1 } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { LIOP, World, run } from "./world.js";

const LOGIC = "return table.where(r => r.sex === 1).aggregate({ n: count() })";
const INFO = { name: "test", version: "1" };
const CLIENTS = {
  "version 1": [() => new ClientV1(INFO), StdioV1, HttpV1],
  "version 2 with a session": [() => new v2.Client(INFO), StdioV2, v2.StreamableHTTPClientTransport],
  "version 2 at 2026-07-28": [
    () => new v2.Client(INFO, { versionNegotiation: { mode: { pin: "2026-07-28" } } }),
    StdioV2,
    v2.StreamableHTTPClientTransport,
  ],
};

for (const [name, [make, Stdio, Http]] of Object.entries(CLIENTS)) {
  for (const over of ["stdio", "http"]) {
    test(`the TypeScript client, ${name}, over ${over}`, async (t) => {
      const world = new World(t);
      const args = await world.mesh();
      const client = make();
      if (over === "stdio") {
        await client.connect(new Stdio({ command: LIOP, args: [...args, "--home", world.path("agent")] }));
      } else {
        const { url, token } = await world.start("agent", ...args, "--http");
        await client.connect(new Http(new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } }));
      }
      try {
        if (name.includes("2026")) assert.equal(client.getNegotiatedProtocolVersion(), "2026-07-28");
        const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
        assert.equal((await client.listTools()).tools.length, 9);
        const answer = await call("run_logic", { dataset: "d", logic: LOGIC });
        assert.deepEqual(answer.result, { n: 50 });
        assert.equal((await call("verify_receipt", { receipt_id: answer.receipt_id, logic: LOGIC })).valid, true);
        assert.deepEqual((await call("d_above", { cutoff: 69 })).result, { n: 10 });
        assert.match((await client.readResource({ uri: "liop://schema/guidelines" })).contents[0].text, /## d at/);
        assert.equal((await client.getPrompt({ name: "liop_blind_analyst" })).messages.length, 1);
      } finally {
        await client.close();
      }
    });
  }
}

for (const over of ["stdio", "http"]) {
  test(`the inspector's command line, over ${over}`, async (t) => {
    const world = new World(t);
    const args = await world.mesh();
    let server = { command: LIOP, args: [...args, "--home", world.path("agent")] };
    if (over === "http") {
      const { url, token } = await world.start("agent", ...args, "--http");
      server = { type: "http", url, headers: { Authorization: `Bearer ${token}` } };
    }
    const config = world.write("mcp.json", JSON.stringify({ mcpServers: { liop: server } }));
    const { stdout, stderr, status } = await run(
      join(import.meta.dirname, "node_modules/.bin/mcp-inspector"),
      ["--cli", "--config", config, "--server", "liop", "--method", "tools/call", "--tool-name", "run_logic",
        "--tool-arg", "dataset=d", `logic=${LOGIC}`],
      { env: { ...process.env, HOME: world.folder } },
    );
    assert.equal(status, 0, stderr);
    const answer = JSON.parse(stdout).structuredContent;
    assert.deepEqual(answer.result, { n: 50 });
    assert.equal((await world.liop("nobody", "verify", world.path(`agent/receipts/${answer.receipt_id}.json`))).valid, true);
  });
}
