/** `agent-reach-sdk/testing` runs a handler with no hub. */
import { DivergedError, InvalidArgumentError } from "../errors.js";
import { checkKeys } from "../faults.js";
import type { RequestHook } from "../hooks.js";
import { reasonOf } from "../log.js";
import type { JournalEntry, Json } from "../protos.js";
import { type Capability, type Handler, type PreparedSkill, prepareSkill } from "../skills.js";
import { findReplayFault } from "./replay-check.js";
import { TestCall, type TestTeam } from "./test-call.js";

export interface RunOptions {
  /** What the handler may call, by intent. Each is a handler, or what `skill()` gives. */
  skills?: Record<string, Handler | Capability>;
  /** Who answers the handler's asks, by type. Each is a hook, as for `onRequest`. */
  answers?: Record<string, RequestHook>;
  /** The messages that have been sent to the call. */
  messages?: readonly unknown[];
  /** Also runs the call once for a crash after each of its entries, and throws `ReplayError` if one goes wrong. */
  crashEverywhere?: boolean;
}

/** How the run without a crash ended. */
export interface RunOutcome {
  result: Json;
  journal: JournalEntry[];
  /** The messages that the handler did not take. */
  unreceived: Json[];
  /** The data of the chunks that the handler emitted. */
  chunks: Json[];
  /** The sums of what it used, with its nested calls. */
  usage: Record<string, Json>;
  /** How many crashes were tried. */
  crashes: number;
}

/** After a crash, a recorded step or call ran again, was never replayed or diverged, or the handler failed. */
export class ReplayError extends Error {
  override name = "ReplayError";
}

/** Runs a handler, or what `skill()` gives, and skips its sleeps. What the handler throws is thrown, with no retry. */
export async function run(handler: Handler | Capability, payload?: unknown, options: RunOptions = {}) {
  checkKeys("the run", options, ["skills", "answers", "messages", "crashEverywhere"]);
  const { skills = {}, answers = {}, messages = [], crashEverywhere = false } = options;
  if (!Array.isArray(messages) || messages.some((message) => message == null)) {
    throw new InvalidArgumentError("`messages` must be a list, and a message cannot be null");
  }
  const team: TestTeam = {
    skills: new Map(Object.entries(skills).map(([name, each]) => [name, prepare(each, name)])),
    answers: new Map(Object.entries(answers)),
  };
  const skill = prepare(handler, handler?.name || "handler");
  const newCall = () => new TestCall(team, skill, payload, messages);

  const call = newCall();
  const result = call.resultOf(await call.runToEnd());
  const { journal, output } = call;
  const outcome: RunOutcome = {
    result,
    journal: journal.entries(),
    unreceived: journal.unreceived,
    chunks: output.chunks,
    usage: output.usage,
    crashes: 0,
  };
  if (!crashEverywhere) return outcome;
  for (let crashAfter = 1; crashAfter <= journal.endedCount; crashAfter += 1) {
    const hasCrashed = await runWithCrash(newCall(), crashAfter);
    if (hasCrashed) outcome.crashes += 1;
  }
  return outcome;
}

function prepare(handlerOrSkill: Handler | Capability, name: string): PreparedSkill {
  return prepareSkill(typeof handlerOrSkill === "function" ? { name, handler: handlerOrSkill } : handlerOrSkill);
}

/** Returns false if the handler ended first, as it may when its steps give something else each time. */
async function runWithCrash(call: TestCall, crashAfter: number): Promise<boolean> {
  const first = await call.runAttempt(crashAfter);
  if (first !== "crashed") {
    call.resultOf(first);
    return false;
  }
  const lastId = call.journal.entries().find(({ order }) => order === crashAfter)?.id;
  const place = `after a crash that followed \`${lastId}\``;
  let fault: string | undefined;
  try {
    const ending = await call.runToEnd();
    fault = findReplayFault(call.journal, call.attempt!.unrequested);
    if (!fault) call.resultOf(ending);
  } catch (cause) {
    const reason = cause instanceof DivergedError ? cause.message : `the handler fails: ${reasonOf(cause)}`;
    throw new ReplayError(`${place}, ${reason}`, { cause });
  }
  if (fault) throw new ReplayError(`${place}, ${fault}`);
  return true;
}
