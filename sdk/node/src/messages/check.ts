/** Checks what a user wrote against a message of the protos, and makes it fit to send. */
import protobuf from "protobufjs";
import { type Fault, type Path, throwIfFaults, unknownKeyFault } from "../faults.js";
import { isRecord, stringifyJson } from "../json.js";
import { reasonOf } from "../log.js";
import type { Messages } from "../protos.js";
import {
  fieldsByEitherName,
  type FieldsByName,
  fieldsBySnakeCaseName,
  JSON_TYPE,
  type MessageName,
  messageType,
} from "./descriptors.js";

/** A message as a user writes it: any field may be left out, and a name may be in snake case, as in a file. */
export type Written<T> = unknown extends T
  ? T
  : T extends (infer Item)[]
    ? readonly Written<Item>[]
    : T extends object
      ? { [Key in keyof T & string as Key | SnakeCase<Key>]?: Written<T[Key]> }
      : T;

type SnakeCase<Name> = Name extends `${infer Head}${infer Tail}`
  ? `${Head extends Lowercase<Head> ? Head : `_${Lowercase<Head>}`}${SnakeCase<Tail>}`
  : Name;

/** A message that is fit to send. Each `Json` in it is `{text}`, so that a resend cannot see a later change to it. */
export type Checked<T> = unknown extends T
  ? { text: string }
  : T extends object
    ? { [Key in keyof T]?: Checked<T[Key]> }
    : T;

const NOT_TEXT = "holds half of a surrogate pair, which is not text";

/** Throws an error that lists every fault. `subject` names the message in it, such as "the call". */
export function checkMessage<Name extends MessageName>(
  name: Name,
  message: Written<Messages[Name]>,
  subject: string,
): Checked<Messages[Name]> {
  const checker = new Checker(fieldsByEitherName);
  const checked = checker.checkMessage(messageType(name), message, []);
  throwIfFaults(subject, checker.faults);
  return checked as Checked<Messages[Name]>;
}

/**
 * Checks a file's content, and returns the faults so that the caller can add their lines. Names must be in snake case,
 * since every SDK must be able to read the file.
 */
export function checkFile<Name extends MessageName>(
  name: Name,
  content: unknown,
): { checked?: Checked<Messages[Name]>; faults: Fault[] } {
  const checker = new Checker(fieldsBySnakeCaseName);
  const checked = checker.checkMessage(messageType(name), content, []);
  return { checked: checked as Checked<Messages[Name]> | undefined, faults: checker.faults };
}

/** Each method returns the checked value. At a fault it notes that and returns undefined, so that all are found. */
class Checker {
  readonly faults: Fault[] = [];

  constructor(private readonly fieldsOf: (type: protobuf.Type) => FieldsByName) {}

  checkMessage(type: protobuf.Type, message: unknown, path: Path): object | undefined {
    if (!isRecord(message)) return this.#addFault(path, "must be an object");
    const fields = this.fieldsOf(type);
    const checked: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(message)) {
      const field = fields.get(key);
      if (!field) {
        this.faults.push(unknownKeyFault(path, key, [...fields.keys()]));
        continue;
      }
      if (isLeftOut(field, value)) continue;

      const fieldPath = [...path, key];
      if (field.name in checked) {
        // The field was given both in camel case and in snake case.
        this.#addFault(fieldPath, "this key is repeated; keep one");
      } else if (field.map) {
        checked[field.name] = this.#checkMap(field, value, fieldPath);
      } else if (!field.repeated) {
        checked[field.name] = this.#checkValue(field, value, fieldPath);
      } else if (Array.isArray(value)) {
        checked[field.name] = value.map((item, index) => this.#checkValue(field, item, [...fieldPath, index]));
      } else {
        this.#addFault(fieldPath, "must be a list");
      }
    }
    return checked;
  }

  /** Gives a copy, so that a resend cannot see a later change. */
  #checkMap(field: protobuf.Field, map: unknown, path: Path): object | undefined {
    if (!isRecord(map)) return this.#addFault(path, "must be an object");
    const given = Object.entries(map).filter(([, value]) => value !== undefined);
    const checked = given.map(([key, value]) => {
      if (!key.isWellFormed()) this.#addFault([...path, key], NOT_TEXT);
      return [key, this.#checkValue(field, value, [...path, key])];
    });
    return Object.fromEntries(checked);
  }

  #checkValue(field: protobuf.Field, value: unknown, path: Path): unknown {
    const type = field.resolvedType;
    if (type === JSON_TYPE) return this.#checkJson(value, path);
    if (type instanceof protobuf.Type) return this.checkMessage(type, value, path);
    if (type instanceof protobuf.Enum) return this.#checkEnum(type, value, path);
    const problem = problemWithScalar(field, value);
    return problem ? this.#addFault(path, problem) : value;
  }

  #checkJson(value: unknown, path: Path): { text: string } | undefined {
    try {
      return { text: stringifyJson(value) };
    } catch (error) {
      return this.#addFault(path, reasonOf(error));
    }
  }

  #checkEnum(type: protobuf.Enum, value: unknown, path: Path): string | undefined {
    // The first value of every enum is `unspecified`, which a user may not choose.
    const choices = Object.keys(type.values).slice(1);
    const given = typeof value === "string" ? value.toLowerCase() : undefined;
    const choice = choices.find((each) => each.toLowerCase() === given);
    return choice ?? this.#addFault(path, `must be one of ${choices.join(", ")}`);
  }

  #addFault(path: Path, message: string): undefined {
    this.faults.push({ path, message });
  }
}

/** `null` stands for "not given", except in a user's JSON, where it is a value. */
function isLeftOut(field: protobuf.Field, value: unknown): boolean {
  return value === undefined || (value === null && field.resolvedType !== JSON_TYPE);
}

/** Says why the value does not fit a field of text, a boolean or a number. Returns undefined if it fits. */
function problemWithScalar(field: protobuf.Field, value: unknown): string | undefined {
  switch (field.type) {
    case "string":
      if (typeof value !== "string") return "must be a string";
      return value.isWellFormed() ? undefined : NOT_TEXT;
    case "bool":
      return typeof value === "boolean" ? undefined : "must be true or false";
    case "double":
      return Number.isFinite(value) ? undefined : "must be a number";
    default: {
      const bits = field.long ? 53 : 31;
      const fits = Number.isInteger(value) && Math.abs(value as number) < 2 ** bits;
      return fits ? undefined : `must be a whole number under 2^${bits}`;
    }
  }
}
