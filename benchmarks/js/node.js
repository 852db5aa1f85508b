// A worker in Node. Its argument is the path of the task that workers/on_javascript.py wrote.

import { once } from "node:events";
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { prepare } from "./protocol.js";

const say = (line) => process.stdout.write(`${line}\n`);
console.log = console.info = console.error;

const url = pathToFileURL(process.argv[2]);
const task = { ...JSON.parse(readFileSync(url)), url, engine: `Node ${process.version}` };
task.read = (name) => new Uint8Array(readFileSync(new URL(name, url))).buffer;
if (task.device === "webgpu") {
  const { adapterName, timeKernels } = await import("./dawn.js");
  Object.assign(task, { timeKernels, engine: `${task.engine}, ${adapterName}` });
}
const measure = await prepare(task);
say("ready");
await once(process.stdin, "data");
say(await measure());
