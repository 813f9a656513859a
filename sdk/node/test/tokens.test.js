// Where the token comes from. tests/conformance shows an agent that goes on under a new one.
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { endpointOf } from "../dist/transport/endpoint.js";
import { rereadToken } from "../dist/transport/tokens.js";

function fileWith(t, text) {
  const folder = mkdtempSync(join(tmpdir(), "reach-token-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const path = join(folder, "token");
  writeFileSync(path, text);
  return path;
}

const encoded = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
const tokenWith = (alg, claims) => `${encoded({ alg })}.${encoded(claims)}.signature`;

test("an option outranks a variable, and a file outranks the other variable", (t) => {
  t.after(() => {
    delete process.env.REACH_TOKEN;
    delete process.env.REACH_TOKEN_FILE;
  });
  const chosen = (options) => endpointOf(options).tokens.token;
  process.env.REACH_TOKEN = "variable";
  assert.equal(chosen({}), "variable");
  assert.equal(chosen({ token: "" }), "variable");
  process.env.REACH_TOKEN_FILE = fileWith(t, "variable's-file\n");
  assert.equal(chosen({}), "variable's-file");
  const tokenFile = pathToFileURL(fileWith(t, "option's-file"));
  assert.equal(chosen({ tokenFile }), "option's-file");
  assert.equal(chosen({ tokenFile, token: "option" }), "option");
  assert.equal(chosen({ tokenFile, token: "" }), "option's-file");
});

test("a file may have a byte-order mark and a carriage return", (t) => {
  assert.equal(endpointOf({ tokenFile: fileWith(t, "\ufefffirst\r\n") }).tokens.token, "first");
});

test("the last token stands in while its file is empty or gone", (t) => {
  const logged = t.mock.method(console, "error", () => {}).mock;
  const tokenFile = fileWith(t, "first");
  const { tokens } = endpointOf({ tokenFile });
  writeFileSync(tokenFile, "");
  assert.equal(rereadToken(tokens), "first");
  rmSync(tokenFile);
  assert.equal(rereadToken(tokens), "first");
  assert.equal(logged.callCount(), 1);
  assert.ok(logged.calls[0].arguments[0].includes(tokenFile));
  writeFileSync(tokenFile, "second");
  assert.equal(rereadToken(tokens), "second");
});

test("only a token of Reach's own gives a name and a team", () => {
  const named = endpointOf({ team: "sales" }, "ana");
  const own = endpointOf({ token: tokenWith("HS256", { sub: "ana", team: "sales", role: "agent" }) });
  assert.equal(own.memberIdentity, named.memberIdentity);

  const providersToken = (sub) => tokenWith("RS256", { sub, team: "other", role: "agent" });
  const foreign = ["ana", "bob"].map((sub) => endpointOf({ team: "sales", token: providersToken(sub) }));
  assert.equal(foreign[0].teamIdentity, named.teamIdentity);
  assert.equal(new Set([named, ...foreign].map(({ memberIdentity }) => memberIdentity)).size, 3);
});
