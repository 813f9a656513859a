import assert from "node:assert/strict";
import { test } from "node:test";
import { parseJson, stringifyJson } from "agent-reach-sdk";

test("an integer is a number while that is exact, and a bigint after", () => {
  const cases = [
    ["9007199254740991", 9007199254740991],
    ["9007199254740993", 9007199254740993n],
    ["9007199254740993.0", 9007199254740993n],
    ["[-9223372036854775809]", [-9223372036854775809n]],
    ["0.12345678901234567", 0.12345678901234566],
    ["10000000000000000e2", 1e18],
    ['"9007199254740993"', "9007199254740993"],
    ['["\\"9007199254740993\\\\", 9007199254740993]', ['"9007199254740993\\', 9007199254740993n]],
  ];
  for (const [text, value] of cases) assert.deepEqual(parseJson(text), value, text);
});

test("text comes back as it was", () => {
  for (const text of [
    '{"z":9223372036854775809,"a":10}',
    '{"__proto__":{"id":9007199254740993}}',
    '"a\\u0000b 财经 🎉"',
  ]) {
    assert.equal(stringifyJson(parseJson(text)), text);
  }
});

test("a float past 2^53 is not written as an integer that it is not", () => {
  assert.equal(stringifyJson(2 ** 63), "9.223372036854776e+18");
  assert.equal(parseJson(stringifyJson(2 ** 63)), 2 ** 63);
});

test("what JSON cannot hold is refused, not dropped", () => {
  const loop = {};
  loop.self = loop;
  for (const value of [NaN, Infinity, new Map([[1, 2]]), new Set(), () => 1, Symbol(), Promise.resolve(), loop]) {
    assert.throws(() => stringifyJson({ value }), TypeError);
  }
  assert.equal(stringifyJson({ at: new Date(0), absent: undefined }), '{"at":"1970-01-01T00:00:00.000Z"}');
});
