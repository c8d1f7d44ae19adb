// The steward's console in a real browser. With SCREENSHOT set, the first test saves its page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import test from "node:test";

import { chromium } from "playwright-core";

import { World } from "./world.js";

const PLAN = `return table
  .where(r => r.age >= 70 && r.smoker === 1)
  .groupBy({ ward: r => r.ward })
  .aggregate({ patients: count(), cholesterol: mean(r => r.chol) })`;
const MARKUP = `// </pre><script>document.title = "taken"</script><img src=x onerror="alert(1)">
let n = 0;
for (const r of records) n += r.age % 7;
return { n }`;

// 400 made-up patients. Few are in neurology.
function patients() {
  const rows = Array.from({ length: 400 }, (_, i) => {
    const ward = i % 19 === 0 ? "neurology" : ["cardiology", "geriatrics", "surgery"][i % 3];
    return [30 + ((i * 23) % 59), i % 2, Number((i * i) % 7 < 2), 160 + ((i * 37) % 131), ward];
  });
  return ["age,sex,smoker,chol,ward", ...rows].join("\n");
}

// A node with the dataset `heart`, its console in a browser, and an agent that is not yet allowed.
async function open(t, viewport = { width: 1000, height: 900 }) {
  const world = new World(t);
  world.write("heart.csv", patients());
  const config = `[[dataset]]\nname = "heart"\npath = "heart.csv"\none_row_per_person = true
    columns = { chol = { tier = "sensitive" } }`;
  const node = await world.start("node", "serve", "--config", world.write("node.toml", config));
  const agent = (await world.liop("agent", "id")).peer_id;
  const { url } = await world.start("node", "console");

  const folders = process.env.PATH.split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  assert.ok(executablePath, "chromium is on the PATH");
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport });
  page.on("dialog", () => assert.fail("a script ran"));
  page.on("request", (request) => assert.ok(request.url().startsWith(url), request.url()));

  const go = (target) => Promise.all([page.waitForEvent("load"), target.click()]);
  const ask = (logic, ...flags) =>
    world.liop("agent", "run", "heart", "--peer", node.addresses[0], "-e", logic, ...flags);
  return {
    world,
    page,
    url,
    agent,
    ask,
    press: (name) => go(page.getByRole("button", { name, exact: true }).first()),
    follow: (name) => go(page.getByRole("link", { name }).first()),
    allow: (label) => world.liop("node", "allow", agent, "--label", label),
    hold: async (logic, ...flags) => {
      const { error } = await ask(logic, ...flags);
      assert.equal(error.code, "approval_required");
      return error.id;
    },
    decisions: async () => {
      const { entries } = await world.liop("node", "audit", "list", "--kind", "steward");
      return entries.filter(({ detail }) => detail?.id).map((own) => [own.outcome, own.detail.id]);
    },
  };
}

// The middle of a button, once the page takes clicks.
async function placeOf(page, name) {
  const button = page.getByRole("button", { name, exact: true });
  await button.click({ trial: true });
  const { x, y, width, height } = await button.boundingBox();
  return [x + width / 2, y + height / 2];
}

test("a steward allows an agent, reads an answer, releases it and finds it again", async (t) => {
  const { page, url, agent, ask, hold, press, follow } = await open(t);
  await page.goto(url);
  await follow("Agents");
  const form = page.locator("#allow");
  await form.getByLabel("PeerID").fill(agent);
  await form.getByLabel("Who it is").fill("Stroke study");
  await press("Allow");
  assert.match(await page.getByRole("status").innerText(), /is allowed on heart, with no expiry/);

  await hold(PLAN, "--review");
  await follow("Review");
  await follow("Stroke study asks about heart");
  assert.deepEqual(await page.locator("#question li").allInnerTexts(), [
    "Take the rows where age is at least 70 and smoker is 1.",
    "Group them by ward.",
    'For each group, give the number of rows, as "patients".',
    'For each group, give the average of chol, as "cholesterol".',
  ]);
  assert.match(await page.locator("#why").innerText(), /asked for the whole answer/);
  const cells = await page.locator("#output tbody td").allInnerTexts();
  if (process.env.SCREENSHOT)
    await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });
  assert.equal(await page.locator("#output .few").count(), 2);

  await press("Release");
  assert.match(await page.getByRole("status").innerText(), /is released/);
  await press("Undo");
  await hold(PLAN, "--review");
  await press("Refuse");
  assert.equal((await ask(PLAN, "--review")).error.code, "not_allowed");
  await press("Undo");
  await press("Release");

  // The agent gets the very numbers that were shown, and each patient has one row.
  const { result } = await ask(PLAN, "--review");
  const shown = result.flatMap(({ ward, patients, cholesterol }) => {
    const people = patients === 1 ? "1 person" : `${patients} people`;
    return [ward, `${patients}\n${people}`, `${cholesterol}\n${people}`];
  });
  assert.deepEqual(cells, shown);

  await press("Undo");
  assert.match(await page.getByRole("alert").innerText(), /Nothing was changed/);
  await follow("See what happened");
  await follow(/UTC/);
  assert.equal(await page.locator("#output tbody tr").count(), result.length);
  assert.equal(await page.locator("#logic pre").textContent(), PLAN);

  await follow("Agents");
  await press("Revoke");
  assert.equal((await ask(PLAN)).error.code, "not_allowed");
});

test("what an agent wrote stays text, and a program is marked as unjudged", async (t) => {
  const { page, url, allow, hold, follow } = await open(t);
  await allow("<b>lab</b>\u202e");
  await hold(MARKUP, "--input", 'note="<img src=x>"');
  await page.goto(url);
  await follow("<b>lab</b>\\u{202e}");
  assert.equal(await page.locator("#question pre").textContent(), MARKUP);
  assert.match(await page.locator("#output .warning").innerText(), /cannot tell how many people/);
  assert.equal(await page.locator("script, img, b").count(), 0);
  assert.equal(await page.title(), "liop console");
});

test("a double-click decides one query once, however far apart its clicks are", async (t) => {
  const { page, url, allow, hold, decisions } = await open(t);
  await allow("lab");
  const gaps = [0, 20, 80, 200, 450];
  const ids = [];
  for (let turn = 0; turn <= gaps.length; turn++)
    ids.push(await hold(MARKUP, "--input", `turn=${turn}`));
  for (const [at, gap] of gaps.entries()) {
    await page.goto(`${url}review?id=${ids[at]}`);
    const place = await placeOf(page, "Release");
    await page.mouse.click(...place);
    await page.waitForTimeout(gap);
    await page.mouse.click(...place, { clickCount: 2 });
    await page.getByRole("button", { name: "Undo" }).waitFor();
    assert.match(await page.getByRole("status").innerText(), new RegExp(`${ids[at]} is released`));
  }
  assert.deepEqual(
    await decisions(),
    gaps.map((_, at) => ["approve", ids[at]]),
  );
});

test("a page that has just opened takes no click", async (t) => {
  const { page, url, allow, hold, decisions } = await open(t);
  await allow("lab");
  const id = await hold(MARKUP);
  await page.goto(`${url}review?id=${id}`);
  const place = await placeOf(page, "Release");
  // Its first moment is made to last.
  await (
    await page.context().newCDPSession(page)
  ).send("Animation.setPlaybackRate", { playbackRate: 0 });
  await page.reload();
  const under = await page.evaluate(
    ([x, y]) => globalThis.document.elementFromPoint(x, y).tagName,
    place,
  );
  assert.equal(under, "HTML");
  await page.mouse.click(...place);
  assert.deepEqual(await decisions(), []);
});

test("every page fits a window 375 px wide, and an answer can be released there", async (t) => {
  const { world, page, url, allow, ask, hold, press } = await open(t, { width: 375, height: 700 });
  await allow("w".repeat(130));
  const name = "n".repeat(60);
  const wide = `return table.groupBy({ ward: r => r.ward }).aggregate({ ${name}: mean(r => r.age),
    h: histogram(r => r.age, [30, 60, 90]), fit: linear(r => r.chol, { age: r => r.age }) })`;
  const fetched = await hold(wide, "--review");
  await page.goto(`${url}review?id=${fetched}`);
  await press("Release");
  assert.equal((await ask(wide, "--review")).result.length, 4);
  const [{ seq }] = (await world.liop("node", "audit", "list", "--limit", "1")).entries;
  const plan = await hold(wide, "--review", "--input", "again=1");
  const program = await hold(
    `${MARKUP} // ${"x".repeat(300)}`,
    "--input",
    `text="${"y".repeat(300)}"`,
  );

  const pages = ["", `review?id=${plan}`, `review?id=${program}`, "agents", "budgets", "history"];
  for (const address of [...pages, `entry?seq=${seq}`, "node"]) {
    assert.equal((await page.goto(url + address)).status(), 200);
    const outside = await page.evaluate(() => {
      const { document, innerWidth } = globalThis;
      for (const details of document.querySelectorAll("details")) details.open = true;
      const all = [...document.querySelectorAll("*")];
      const over = all.filter((element) => element.getBoundingClientRect().right > innerWidth);
      return { width: document.documentElement.scrollWidth, over: over.map((own) => own.tagName) };
    });
    assert.deepEqual(outside, { width: 375, over: [] }, address);
  }
});
