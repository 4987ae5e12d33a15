// outer, middle and leaf. Run it with inlining off.
function leaf(x) {
  for (let i = 0; i < 100000; i++) x = (x * 31 + i) | 0;
  return x;
}

function middle(x) {
  return leaf(x) + 1;
}

function outer() {
  let x = 1;
  while (process.cpuUsage().user < 500000) x = middle(x);
  return x;
}

outer();
