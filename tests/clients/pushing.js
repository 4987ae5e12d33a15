// A service that Pyroscope's SDK profiles: node pushing.js PACKAGE URL TOKEN. It runs until killed.
const [sdk, serverAddress, authToken] = process.argv.slice(2);
const Pyroscope = require(sdk);

Pyroscope.init({
  serverAddress,
  authToken,
  appName: "shop",
  tags: { "deploy.zone": "eu west" },
  flushIntervalMs: 1000,
  wall: { samplingDurationMs: 1000, collectCpuTime: true },
  heap: { samplingIntervalBytes: 16384 },
});
Pyroscope.start();

const catalogue = [];

function fillCatalogue() {
  for (let i = 0; i < 80; i++) catalogue.push(new Array(12500).fill(i + 0.5));
}

function checkout() {
  let sum = 0;
  for (const until = Date.now() + 20; Date.now() < until; ) sum += Math.sqrt(sum + 1);
  return sum;
}

fillCatalogue();
setInterval(() => Pyroscope.wrapWithLabels({ route: "/checkout" }, checkout), 100);
