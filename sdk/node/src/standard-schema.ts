/** Uses Zod's schemas, and other libraries', through the Standard Schema interface, so that Zod is no dependency. */
import type { StandardJSONSchemaV1, StandardSchemaV1 } from "@standard-schema/spec";
import { InvalidArgumentError, PermanentError } from "./errors.js";

type StandardSchema = { "~standard": StandardSchemaV1.Props & Partial<StandardJSONSchemaV1.Props> };

export function isStandardSchema(value: unknown): value is StandardSchema {
  if (value == null) return false;
  // A JSON Schema that Zod has made carries a hidden `~standard` too, and must be sent as it is.
  const isJsonSchema = Object.hasOwn(value, "$schema");
  return "~standard" in Object(value) && !isJsonSchema;
}

export function toJsonSchema(schema: StandardSchema, skillName: string): object {
  const { jsonSchema } = schema["~standard"];
  if (!jsonSchema) {
    throw new InvalidArgumentError(
      `a schema of \`${skillName}\` cannot give JSON Schema; use Zod 4.2 or later, or give JSON Schema itself`,
    );
  }
  // The input side serves for results too, since they are sent as the handler returns them, without being parsed.
  return jsonSchema.input({ target: "draft-2020-12", libraryOptions: { unrepresentable: "any" } });
}

/** Applies refinements and transforms. JSON Schema cannot express them, so the hub has not applied them. */
export async function parsePayload(schema: StandardSchema, payload: unknown): Promise<unknown> {
  const result = await schema["~standard"].validate(payload);
  if (result.issues) throw new PermanentError(formatIssues("payload", result.issues));
  return result.value;
}

/** `subject` names the value that has the issues, such as `payload`. */
export function formatIssues(subject: string, issues: readonly StandardSchemaV1.Issue[]): string {
  return issues.map((issue) => formatIssue(subject, issue)).join("; ");
}

function formatIssue(subject: string, { path = [], message }: StandardSchemaV1.Issue): string {
  const keys = path.map((step) => String(typeof step === "object" ? step.key : step));
  const place = [subject, ...keys].join(".");
  return `${place}: ${message}`;
}
