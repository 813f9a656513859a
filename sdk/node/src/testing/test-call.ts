/** One call in the test kit, with the skills and the answers that its test gives. */
import { randomBytes } from "node:crypto";
import { HandlerFailedError, InvalidArgumentError, LimitExceededError, ReachError } from "../errors.js";
import type { HandlerEnding } from "../handler-run.js";
import { decide, type RequestHook } from "../hooks.js";
import { parseJson, stringifyJson } from "../json.js";
import type { Checked } from "../messages/check.js";
import { fromJson } from "../messages/encoding.js";
import type * as v1 from "../protos.js";
import type { PreparedSkill } from "../skills.js";
import { MemoryJournal, type Surroundings } from "./memory-journal.js";
import { MemoryOutput } from "./memory-output.js";
import { admitPayload, checkResult, problemWithApproval } from "./schemas.js";
import { TestAttempt } from "./test-attempt.js";

export interface TestTeam {
  skills: Map<string, PreparedSkill>;
  answers: Map<string, RequestHook>;
}

export class TestCall implements Surroundings {
  readonly journal: MemoryJournal;
  attempt?: TestAttempt;
  readonly #delivery: v1.Attempt;
  /** A fault of the test may come between two attempts. */
  #fault?: { error: unknown };

  /** Throws if the payload does not fit the skill. */
  constructor(
    private readonly team: TestTeam,
    private readonly skill: PreparedSkill,
    payload: unknown,
    messages: readonly unknown[],
    readonly output = new MemoryOutput(),
  ) {
    const name = skill.cardEntry.name!;
    this.journal = new MemoryJournal(this, copyOf(messages));
    this.#delivery = {
      ...fromJson("Attempt", {}),
      skill: name,
      intent: name,
      from: "lead",
      payload: admitPayload(skill, copyOf(payload ?? {})),
      idempotencyKey: randomHex(16),
      lineage: randomHex(16),
      traceId: randomHex(16),
      spanId: randomHex(8),
    };
  }

  async runAttempt(crashAfter?: number): Promise<HandlerEnding | "crashed"> {
    if (this.#fault) throw this.#fault.error;
    const delivery = { ...this.#delivery, payload: copyOf(this.#delivery.payload) };
    this.attempt = new TestAttempt(this.journal, this.output, delivery, crashAfter);
    return this.attempt.run(this.skill.handler);
  }

  /** Runs an attempt that does not crash, and ends the call. */
  async runToEnd(): Promise<HandlerEnding> {
    const ending = (await this.runAttempt()) as HandlerEnding;
    this.journal.close();
    return ending;
  }

  /** Gives the handler's result, or throws what it threw. */
  resultOf({ outcome, thrown }: HandlerEnding): v1.Json {
    const oversizedBytes = outcome.failure?.oversizedBytes;
    if (oversizedBytes) throw new LimitExceededError(`the result of ${oversizedBytes} bytes is over max_payload_bytes`);
    if (!outcome.result) throw thrown;
    const result = parseJson(outcome.result.text);
    checkResult(this.skill, result);
    return result;
  }

  async call(intent: string, payload: v1.Json): Promise<v1.Json> {
    const skill = this.team.skills.get(intent);
    if (!skill) throw new Error(`the handler calls \`${intent}\`, which is not in \`skills\``);
    const nested = new TestCall(this.team, skill, payload, [], new MemoryOutput(this.output));
    const ending = await nested.runToEnd();
    const { failure, declined } = ending.outcome;
    const message = failure?.message ?? declined;
    if (message === undefined) return nested.resultOf(ending);
    // A test's skill throws one of the hub's errors to stand for that error.
    throw ending.thrown instanceof ReachError ? ending.thrown : new HandlerFailedError(message);
  }

  isGuarded(intent: string): boolean {
    const card = this.team.skills.get(intent)?.cardEntry;
    return card?.delivery === "at_most_once" || Boolean(card?.requiresApproval ?? card?.requires_approval);
  }

  async ask({ type = "", to = "", payload, answerSchema }: Checked<v1.CreateRequestRequest>): Promise<v1.Request> {
    const hook = this.team.answers.get(type);
    if (!hook) throw new Error(`the handler asks for \`${type}\`, which is not in \`answers\``);
    const pending: v1.Request = {
      ...fromJson("Request", {}),
      reqId: `${type}_${randomHex(16)}`,
      type,
      from: `call:${this.#delivery.skill}`,
      to,
      payload: parseJson(payload?.text ?? "{}"),
      answerSchema: parseJson(answerSchema?.text ?? "null"),
      status: "pending",
    };
    const answer = await decide(hook, pending);
    const responsePayload = copyOf(answer.payload ?? {});
    const isApproved = answer.decision === "approve";
    const problem = isApproved && problemWithApproval(responsePayload, pending.answerSchema);
    if (problem) throw new InvalidArgumentError(`the answer to \`${type}\` does not fit its answerSchema: ${problem}`);
    const status = isApproved ? "approved" : "rejected";
    return { ...pending, status, responsePayload, reason: responsePayload.reason ?? "", decidedBy: to };
  }

  fail(error: unknown): void {
    this.#fault ??= { error };
    this.attempt?.fail(error);
  }
}

function copyOf(value: unknown): v1.Json {
  return parseJson(stringifyJson(value));
}

function randomHex(bytes: number): string {
  return randomBytes(bytes).toString("hex");
}
