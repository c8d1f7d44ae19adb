// Agents that a real OAuth server vouches for.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import test from "node:test";

import Provider from "oidc-provider";

import { World } from "./world.js";

const AUDIENCE = "urn:liop:hospital";
const MEN = "return table.where(r => r.sex === 1).aggregate({ men: count() })";
// The same question again is free, so each is made a new one by an input.
let turn = 0;

// `rotate` replaces the server's one signing key.
async function issuer(t) {
  let handle;
  const server = createServer((request, response) => handle(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  t.after(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const rotate = (alg) => {
    const pair = alg === "RS256" ? generateKeyPairSync("rsa", { modulusLength: 2048 }) : generateKeyPairSync("ec", { namedCurve: "P-256" });
    const client = { client_secret: "test", grant_types: ["client_credentials"], redirect_uris: [], response_types: [], id_token_signed_response_alg: alg };
    const getResourceServerInfo = (_, audience) => ({ scope: "", audience, accessTokenFormat: "jwt", jwt: { sign: { alg } } });
    handle = new Provider(url, {
      clients: ["lab", "registry"].map((client_id) => ({ ...client, client_id })),
      jwks: { keys: [pair.privateKey.export({ format: "jwk" })] },
      ttl: { ClientCredentials: 600 },
      features: { devInteractions: { enabled: false }, clientCredentials: { enabled: true }, resourceIndicators: { getResourceServerInfo } },
    }).callback();
  };
  rotate("RS256");
  const token = async (client, resource = AUDIENCE) => {
    const headers = { Authorization: `Basic ${btoa(`${client}:test`)}` };
    const body = new URLSearchParams({ grant_type: "client_credentials", resource });
    return (await (await fetch(`${url}/token`, { method: "POST", headers, body })).json()).access_token;
  };
  return { url, rotate, token, rules: `[[node.issuer]]\nissuer = "${url}"\njwks = "${url}/jwks"\naudience = "${AUDIENCE}"` };
}

function ask(world, home, node, token, tokenFor = node) {
  const flag = `${tokenFor.peer_id}=${world.write(`${home}.jwt`, `${token}\n`)}`;
  return world.liop(home, "run", "d", "-e", MEN, "--input", `turn=${turn++}`, "--peer", node.addresses[0], "--token", flag);
}

test("two PeerIDs with one client_id draw on one budget", async (t) => {
  const [world, auth] = [new World(t), await issuer(t)];
  const node = await world.serve("node", auth.rules, "budget = { public = 3 }");
  const seen = [];
  for (const [home, client] of [["a", "lab"], ["b", "lab"], ["a", "lab"], ["c", "lab"], ["a", "registry"]]) {
    const answer = await ask(world, home, node, await auth.token(client));
    seen.push(answer.error?.code ?? [answer.budget.columns.sex, answer.receipt.journal.client.client_id]);
  }
  assert.deepEqual(seen, [[2, "lab"], [1, "lab"], [0, "lab"], "budget_exhausted", [2, "registry"]]);
});

test("a token for another audience or from another issuer is refused", async (t) => {
  const [world, auth, rogue] = [new World(t), await issuer(t), await issuer(t)];
  const node = await world.serve("node", auth.rules, "");
  for (const [token, why] of [[await auth.token("lab", "urn:else"), /audience/i], [await rogue.token("lab"), /issuer/], ["junk", /JWT/]]) {
    const { error } = await ask(world, "a", node, token);
    assert.equal(error.code, "not_allowed");
    assert.match(error.message, why);
  }
});

test("a node follows the issuer to a new key, and drops the old one", async (t) => {
  const [world, auth] = [new World(t), await issuer(t)];
  const node = await world.serve("node", auth.rules, "");
  const old = await auth.token("lab");
  assert.equal((await ask(world, "a", node, old)).result.men, 50);
  auth.rotate("ES256");
  assert.equal((await ask(world, "a", node, await auth.token("lab"))).result.men, 50);
  assert.equal((await ask(world, "a", node, old)).error.code, "not_allowed");
});

test("a token goes only to the node that it was named for", async (t) => {
  const [world, auth] = [new World(t), await issuer(t)];
  const [named, other] = [await world.serve("named", auth.rules, ""), await world.serve("other", auth.rules, "")];
  // Both nodes would take this token, so the second can only have been sent none.
  const token = await auth.token("lab");
  assert.equal((await ask(world, "a", named, token, named)).result.men, 50);
  assert.match((await ask(world, "a", other, token, named)).error.message, /Give the steward your PeerID/);
});
