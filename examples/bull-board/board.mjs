// npm install bullmq ioredis express @bull-board/api @bull-board/express
// REDIS_URL=redis://localhost QUEUES=emails,reports node board.mjs
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { ExpressAdapter } from '@bull-board/express';
import { Queue } from 'bullmq';
import express from 'express';

const { REDIS_URL, QUEUES, PORT = 3000 } = process.env;
const serverAdapter = new ExpressAdapter();
const queues = QUEUES.split(',').map((name) => new Queue(name, { connection: { url: REDIS_URL } }));
createBullBoard({ queues: queues.map((queue) => new BullMQAdapter(queue)), serverAdapter });

// It has no login, so it listens on loopback.
express()
  .use(serverAdapter.getRouter())
  .listen(PORT, '127.0.0.1', () => console.log(`http://127.0.0.1:${PORT}`));
