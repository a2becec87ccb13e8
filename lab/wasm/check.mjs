// Loads the module that is named as the argument, and gives it nothing to import.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
assert.deepEqual(WebAssembly.Module.imports(module), []);
const { exports } = new WebAssembly.Instance(module);
assert.equal(exports.round_trip(1212092628029698048n), 1212092628029698048n);
assert.equal(exports.round_trip(-5n), -1n);
assert.equal(exports.refuses_to_generate(), 1);
