// The real @imqueue/core, driven from a test. A line with a queue sends to it; any other lists what has arrived.
import 'reflect-metadata';
import { createInterface } from 'node:readline';
import core from '@imqueue/core';

const [name, options] = process.argv.slice(2);
const logger = { log() {}, info() {}, warn: console.error, error: console.error };
const imq = core.default.create(name, { ...JSON.parse(options), logger });
const seen = [];
imq.on('message', (message, id, from) => {
  if (message === 'die') process.kill(process.pid, 'SIGKILL');
  seen.push({ id, message, from });
});
await imq.start();

for await (const line of createInterface({ input: process.stdin })) {
  const { queue, message, delay } = JSON.parse(line);
  console.log(JSON.stringify(queue ? await imq.send(queue, message, delay) : seen));
}
process.exit();
