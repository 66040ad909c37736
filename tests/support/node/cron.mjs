// Answers cron questions as BullMQ does, one JSON line each way.
//   {pattern, timeZone, after, count} -> {runs: [ms, ...]}, ending in null where there is none, or {refused}
//   {timeZone, offsetsAt: [ms, ...]}  -> {offsets: ["GMT+01:00", ...]}, from Node's own zone data
import { createInterface } from "node:readline";
import { defaultRepeatStrategy } from "bullmq";

function runs({ pattern, timeZone, after, count }) {
  const found = [];
  while (found.length < count && after !== null) {
    after = defaultRepeatStrategy(after, { pattern, tz: timeZone }) ?? null;
    found.push(after);
  }
  return { runs: found };
}

function offsets({ timeZone, offsetsAt }) {
  const format = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "longOffset" });
  return { offsets: offsetsAt.map((ms) => format.formatToParts(ms).at(-1).value) };
}

for await (const line of createInterface({ input: process.stdin })) {
  const question = JSON.parse(line);
  try {
    console.log(JSON.stringify(question.offsetsAt ? offsets(question) : runs(question)));
  } catch (error) {
    console.log(JSON.stringify({ refused: error.message }));
  }
}
