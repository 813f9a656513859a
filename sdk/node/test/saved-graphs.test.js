// Saved graphs, open runs and boards of tasks. They share a file, and so a hub.
import assert from "node:assert/strict";
import { test } from "node:test";
import { PermanentError } from "agent-reach-sdk";
import { onEachTransport, waitFor } from "./support.js";

const DOUBLING = {
  graphName: "doubling",
  description: "Doubles a number.",
  input: { n: 1 },
  inputSchema: { n: { type: "integer" } },
  labels: { kind: "sum" },
  output: { twice: "double.n" },
  onFailure: { intent: "page" },
  nodes: [{ id: "double", intent: "double", dataMapping: { n: "input.n" } }],
};

function double({ n }) {
  if (n < 0) throw new PermanentError("it is negative");
  return { n: 2 * n };
}

/** Makes a client send each request twice and keep the second answer, as it does when an outage loses the first. */
function resendEverything(t, client) {
  const send = client.hub.rpc.bind(client.hub);
  t.mock.method(client.hub, "rpc", async (...request) => {
    await send(...request);
    return send(...request);
  });
}

onEachTransport((team) => {
  test("a graph is saved, started, called and removed", async (t) => {
    const { lead, join } = team(t);
    const failedRuns = [];
    await join({ double, page: (payload) => failedRuns.push(payload.run_id) });
    const first = await lead.saveGraph(DOUBLING);
    assert.deepEqual([first.version, first.changed, first.schedule], [1, true, null]);
    assert.equal((await lead.saveGraph(DOUBLING)).changed, false);

    const options = { idempotencyKey: "k", labels: { user: "ann" }, budget: { usd: 0.5 } };
    const { taskId } = await lead.startGraph("doubling", { n: 2 }, options);
    assert.equal((await lead.startGraph("doubling", { n: 2 }, options)).taskId, taskId);
    const run = await lead.waitForCompletion(taskId);
    assert.deepEqual([run.output, run.graphVersion, run.scheduledFor], [{ twice: 4 }, 1, null]);
    assert.deepEqual([run.labels, run.budget], [{ kind: "sum", user: "ann" }, { usd: 0.5 }]);
    const withOwnInput = await lead.startGraph("doubling");
    assert.deepEqual((await lead.waitForCompletion(withOwnInput.taskId)).output, { twice: 2 });
    assert.deepEqual(await lead.call("doubling", { n: 4 }), { twice: 8 });
    await assert.rejects(lead.startGraph("doubling", { n: "three" }), { code: "INVALID_PAYLOAD" });
    const failing = await lead.startGraph("doubling", { n: -1 });
    assert.equal(await waitFor(() => failedRuns[0]), failing.taskId);

    const text = "graph_name: doubling  # é\nnodes: [{id: a, intent: double, payload: {n: 5}}]\n";
    assert.equal((await lead.saveGraph(text)).version, 2);
    const latest = await lead.getGraph("doubling");
    assert.deepEqual([latest.document, latest.versions.length], [text, 2]);
    assert.equal((await lead.getGraph("doubling", { version: 1 })).description, DOUBLING.description);
    assert.equal((await lead.listGraphs())[0].graphName, "doubling");

    await lead.removeGraph("doubling");
    assert.deepEqual(await lead.listGraphs(), []);
    await assert.rejects(lead.startGraph("doubling"), { code: "NOT_FOUND" });
    await assert.rejects(lead.saveGraph({ ...DOUBLING, schedule: { cron: "often" } }), { code: "INVALID_GRAPH" });
  });

  test("a schedule starts runs, and can be paused", async (t) => {
    const { lead } = team(t);
    const schedule = { cron: "* * * * * *", timezone: "Europe/Oslo", overlap: "skip" };
    const nodes = [{ id: "ask", approval: { to: "lead", onReject: "continue" } }];
    const saved = await lead.saveGraph({ graphName: "tick", schedule, nodes });
    assert.deepEqual([saved.schedule.timezone, saved.nextTimes.length], ["Europe/Oslo", 5]);
    const runId = await waitFor(async () => (await lead.getGraph("tick")).lastRunId);
    assert.match((await lead.getRun(runId)).scheduledFor, /^\d{4}-\d\d-\d\dT[\d:]{8}\.0{6}Z$/);
    assert.equal((await lead.pauseGraph("tick")).paused, true);
    assert.equal((await lead.resumeGraph("tick")).paused, false);
    await lead.removeGraph("tick");
  });

  test("an open run takes nodes once, and shows their items", async (t) => {
    const { lead, join } = team(t);
    resendEverything(t, lead);
    await join({ double });
    const { taskId } = await lead.createTaskGraph({ open: true, input: { numbers: [1, -1] } });
    const nodes = [{ id: "each", intent: "double", forEach: "input.numbers", dataMapping: { n: "item" }, tolerate: 1 }];
    assert.equal((await lead.addNodes(taskId, nodes)).open, true);
    await assert.rejects(lead.addNodes(taskId, nodes), { code: "INVALID_GRAPH", message: /each/ });
    assert.equal((await lead.closeRun(taskId)).open, false);
    await assert.rejects(lead.addNodes(taskId, [{ id: "late", intent: "double" }]), { code: "ALREADY_RESOLVED" });

    assert.equal((await lead.waitForCompletion(taskId)).nodes[0].itemsFailed, 1);
    const outputs = (await lead.listItems(taskId, "each")).map(({ output }) => output);
    assert.deepEqual(outputs, [{ n: 2 }, null]);
    const [failed, ...others] = await lead.listItems(taskId, "each", { state: "FAILED" });
    assert.deepEqual([failed.index, failed.item, failed.error.code, others], [1, -1, "HANDLER_FAILED", []]);
  });

  test("a board goes from its first task to its end, though every request is resent", async (t) => {
    const { lead, join } = team(t);
    const coder = await join({}, { role: "coder" });
    resendEverything(t, lead);
    const board = "work";
    const tasks = [
      { id: "write", title: "Write it", role: "coder" },
      { id: "check", dependsOn: ["write"] },
    ];
    const { runId, added } = await lead.addTasks(tasks, { board });
    assert.deepEqual(added, ["write", "check"]);
    assert.deepEqual((await lead.listTasks({ board }))[1].blockedBy, ["write"]);
    assert.equal(await lead.claimTask({ board }), null);

    const task = await coder.claimTask({ board });
    assert.deepEqual([task.id, task.title, task.holder, task.runId], ["write", "Write it", "worker", runId]);
    await assert.rejects(lead.claimTask({ id: "write", board }), { code: "ALREADY_RESOLVED" });
    await assert.rejects(lead.finishTask("write", { board }), { code: "PERMISSION_DENIED" });
    await coder.finishTask("write", { result: 2n ** 60n, board });

    assert.deepEqual((await lead.claimTask({ id: "check", board })).parentResults, { write: 2n ** 60n });
    const failed = await lead.finishTask("check", { outcome: "failed", result: "no time", board });
    assert.match(failed.error.message, /no time/);
    assert.equal((await lead.releaseTask("check", { board })).state, "READY");

    const closed = await lead.closeBoard({ board });
    assert.deepEqual([closed.taskId, closed.board, closed.open], [runId, board, false]);
    await lead.finishTask((await lead.claimTask({ board })).id, { board });
    assert.deepEqual((await lead.waitForCompletion(runId)).outputs, { write: 2n ** 60n, check: null });
  });

  test("a claim waits through many polls, until it has a task or is aborted", async (t) => {
    const { lead } = team(t);
    await lead.addTasks([{ id: "for_another", role: "coder" }]);
    // This stands for the hub's own limit on a wait, which is too long for a test.
    const send = lead.hub.rpc.bind(lead.hub);
    const { mock } = t.mock.method(lead.hub, "rpc", (rpc, request, signal) => {
      return send(rpc, rpc === "ClaimTask" ? { ...request, waitMs: 10 } : request, signal);
    });
    const claim = lead.claimTask({ waitMs: Infinity });
    await waitFor(() => mock.callCount() > 2);
    await lead.addTasks([{ id: "late" }]);
    assert.equal((await claim).id, "late");
    assert.equal(await lead.claimTask({ waitMs: 30 }), null);
    const signal = AbortSignal.timeout(30);
    await assert.rejects(lead.claimTask({ waitMs: Infinity, signal }), { name: "TimeoutError" });
  });

  test("a list of tasks has every page, and mistakes are named", async (t) => {
    const { lead } = team(t);
    await lead.addTasks(Array.from({ length: 1001 }, (_, number) => ({ id: `t${number}` })));
    const tasks = await lead.listTasks();
    assert.deepEqual([tasks.length, tasks.at(-1).id], [1001, "t1000"]);
    await assert.rejects(lead.addTasks([{ id: "a", titel: "A" }]), /tasks\[0\].titel.*did you mean `title`/);
    await assert.rejects(lead.claimTask("t0"), /options must be an object/);
    await assert.rejects(lead.claimTask({ waitMs: "1s" }), /waitMs: must be a number/);
    await assert.rejects(lead.finishTask("t0", { outcome: "ok" }), /must be one of done, failed, released/);
  });

  test("the task tools pass through", async (t) => {
    const { lead } = team(t);
    const names = (await lead.teamTools()).map(({ name }) => name);
    for (const name of ["add_tasks", "list_tasks", "claim_task", "finish_task"]) assert(names.includes(name), name);
    const use = async (name, input) => JSON.parse(await lead.dispatchTool(name, input));
    assert.deepEqual((await use("add_tasks", '{"tasks": [{"id": "a"}]}')).added, ["a"]);
    assert.equal((await use("claim_task")).task.id, "a");
    assert.equal((await use("claim_task", { wait_ms: 1 })).task, null);
    await use("finish_task", { id: "a", result: "fine" });
    assert.equal((await use("list_tasks")).tasks[0].result, "fine");
  });
});
