// Runs the examples of docs/node.md. A block whose first line names a file is saved as that. A program that serves is
// left running, and a module that exports is only imported. Any other must print the `text` block that
// follows it.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { folder, ROOT, SDK, start, startHub } from "./support.js";

test("the examples in docs/node.md work as written", { timeout: 120_000 }, async (t) => {
  const page = readFileSync(join(ROOT, "docs/node.md"), "utf8");
  const blocks = [...page.matchAll(/^```(\w+)\n(.*?)^```$/gms)].map(([, language, text]) => {
    return { language, text, file: /^(?:\/\/|#) (\S+\.\w+)\n/.exec(text)?.[1] };
  });
  const cwd = folder(Object.fromEntries(blocks.filter(({ file }) => file).map(({ file, text }) => [file, text])));
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(SDK, join(cwd, "node_modules/agent-reach-sdk"));
  for (const name of ["ai", "zod"]) symlinkSync(join(SDK, "node_modules", name), join(cwd, "node_modules", name));
  const env = { REACH_URL: (await startHub(t)).url };

  const programs = blocks.filter(({ language, text }) => language === "js" && !/^export /m.test(text));
  assert(programs.length > 0);
  for (const block of programs) {
    const program = start(t, [process.execPath, block.file], { cwd, env });
    if (block.text.includes(".serve()")) {
      await program.logged(/registered/);
    } else {
      assert.equal(await program.exit, 0, program.stderr);
      assert.equal(program.stdout, blocks[blocks.indexOf(block) + 1].text, block.file);
    }
  }
});
