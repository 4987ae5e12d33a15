// scenes.js SECONDS SCENE...: each scene takes about that long, under frames that are known.
"use strict";
const fs = require("node:fs");
const threads = require("node:worker_threads");

function cpuTime() {
  return Number(fs.readFileSync("/proc/thread-self/schedstat", "latin1").split(" ")[0]) / 1e9;
}

function spin(rounds) {
  let sum = 0;
  for (let i = 0; i < rounds; i++) sum = (sum * 31 + i) | 0; // the line of the loop
  return sum;
}

/** Gives `work` enough rounds for some 100 microseconds. */
function repeat(seconds, work) {
  const rounds = Number(process.env.ROUNDS ?? 100_000);
  for (const end = cpuTime() + seconds; cpuTime() < end; ) {
    for (let i = 0; i < 10; i++) globalThis.sum = work(rounds);
  }
}

function heavy(rounds) {
  return spin(3 * rounds) + 1; // the line of heavy
}

class Größe {
  constructor(rounds) {
    this.sum = spin(rounds); // the line of light
  }
}

function both(rounds) {
  return heavy(rounds) + new Größe(rounds).sum;
}

/** In a program that has run for a while, the functions of its modules no longer move. */
function warm() {
  for (let i = 0; i < 200; i++) globalThis.garbage = new Array(10_000).fill(i);
  repeat(0.1, both);
}

function split(seconds) {
  repeat(seconds, both);
}

function compare(a, b) {
  return spin(a) - spin(b);
}

function builtins(seconds) {
  repeat(seconds, (rounds) => [rounds, rounds + 1].sort(compare)[0]); // the line of the arrow
}

function inWorker(seconds) {
  repeat(seconds, spin);
}

function workers(seconds) {
  const worker = new threads.Worker(__filename, { workerData: seconds });
  return new Promise((done) => worker.on("exit", done));
}

/** Each call has closures of its own, and makes enough garbage to have them moved. */
function request(rounds) {
  const red = () => inRed(rounds) + 1;
  const tan = () => inTan(rounds) + 1;
  globalThis.garbage = Array.from({ length: 4 }, () => new Array(10_000).fill(rounds));
  return red() + tan();
}

function inRed(rounds) {
  return spin(rounds) + 1;
}

function inTan(rounds) {
  return spin(rounds) + 2;
}

function closures(seconds) {
  repeat(seconds, request);
}

/** Code is freed and moved, and other code takes its addresses. */
function make(colour, number, seconds) {
  const body = "let n = 0; for (let i = 0; i < rounds; i++) n = (n * 31 + i) | 0; return n";
  const source = `return function made_${colour}_${number}(rounds) { ${body} }`;
  repeat(seconds, new Function(source)());
  globalThis.gc();
}

function callRed(number, seconds) {
  make("red", number, seconds);
}

function callTan(number, seconds) {
  make("tan", number, seconds);
}

function reuse(seconds) {
  for (let number = 0; number < 4; number++) {
    callRed(number, seconds / 2);
    callTan(number, seconds / 2);
  }
}

function descend(depth, rounds) {
  return depth ? descend(depth - 1, rounds) + 1 : spin(rounds);
}

function tooDeep(seconds) {
  repeat(seconds, (rounds) => descend(5000, 10 * rounds));
}

function wait() {
  fs.writeSync(1, "waiting\n");
  fs.readFileSync(0);
}

const scenes = { warm, split, builtins, workers, closures, reuse, tooDeep, wait };

async function main([seconds, ...names]) {
  for (const name of names) await scenes[name](Number(seconds));
  // Names are read a moment after their samples, from a process that is still there.
  setTimeout(() => {}, 600);
}

if (threads.isMainThread) main(process.argv.slice(2));
else {
  inWorker(threads.workerData);
  setTimeout(() => {}, 600);
}
