// Runs redrive's wasm build against servers on loopback. `run` builds it and sets REDRIVE_WASM.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { test } from "node:test";

const wasm = createRequire(import.meta.url)(process.env.REDRIVE_WASM);

const answer = (status, headers) => (response) => response.writeHead(status, headers).end("body");
const drop = (response) => response.destroy();
const hang = () => {};

/** A server whose requests meet `steps` in order. The last step repeats. */
async function serve(context, ...steps) {
  const seen = [];
  const server = createServer((request, response) => {
    const step = steps[Math.min(seen.length, steps.length - 1)];
    seen.push({ at: performance.now(), key: request.headers["idempotency-key"] });
    request.resume().on("end", () => step(response));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, seen };
}

test("a read is retried after a lost connection and waits for a hint", async (context) => {
  const { url, seen } = await serve(context, drop, answer(503, { "retry-after": "1" }), answer(200));
  assert.equal(await wasm.send("GET", url, ""), "200 body, 3, applied");
  assert.ok(seen[2].at - seen[1].at >= 1000);
});

test("a final failure is returned with its body", async (context) => {
  const { url } = await serve(context, answer(404));
  assert.equal(await wasm.send("GET", url, ""), "404 body, 1, not_applied");
});

test("a write with no key is sent once, since a failure may be a later hop's", async (context) => {
  const throttled = await serve(context, answer(303, { location: "/next" }), answer(429, { "retry-after": "0" }));
  assert.equal(await wasm.send("POST", throttled.url, ""), "429 body, 1, unknown");
  const lost = await serve(context, drop, answer(201));
  assert.equal(await wasm.send("POST", lost.url, ""), "error, 1, unknown");
});

test("a keyed write keeps its key, and the next has another", async (context) => {
  const { url, seen } = await serve(context, drop, answer(201));
  assert.equal(await wasm.send("POST", url, "keyed"), "201 body, 2, applied");
  await wasm.send("POST", url, "keyed");
  assert.match(seen[0].key, /^[0-9a-f-]{36}$/);
  assert.deepEqual(seen.map(({ key }) => key === seen[0].key), [true, true, false]);
});

test("a form is sent once, since it cannot be copied", async (context) => {
  const { url } = await serve(context, answer(503), answer(200));
  assert.equal(await wasm.send("PUT", url, "form"), "503 body, 1, unknown");
});

test("an attempt that gets no answer is cut and retried", async (context) => {
  const { url } = await serve(context, hang, answer(200));
  assert.equal(await wasm.send("GET", url, "brief"), "200 body, 2, applied");
});

test("an attempt with no timeout is not cut", async (context) => {
  const { url } = await serve(context, (response) => setTimeout(answer(200), 100, response));
  assert.equal(await wasm.send("GET", url, "patient"), "200 body, 1, applied");
});

test("the middleware retries", async (context) => {
  const { url, seen } = await serve(context, answer(502), answer(200));
  assert.deepEqual([await wasm.through_middleware(url), seen.length], ["body", 2]);
});

test("an async function is retried, and cut at its deadline", async (context) => {
  const { url, seen } = await serve(context, answer(500), answer(200));
  assert.deepEqual([await wasm.function_that_fetches(url), seen.length], ["body", 2]);
  assert.match(await wasm.function_that_hangs(), /timed out at the deadline/);
});
