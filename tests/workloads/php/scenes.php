<?php
// scenes.php SECONDS SCENE...: each scene uses that much CPU time, under frames that are known.
// Under FPM the words come from the query string, joined by "+".

namespace Shop;

function cpu_time(): float
{
    $used = \getrusage();
    return $used['ru_utime.tv_sec'] + $used['ru_stime.tv_sec']
        + ($used['ru_utime.tv_usec'] + $used['ru_stime.tv_usec']) / 1e6;
}

function spin(float $seconds): int
{
    for ($sum = 0, $end = cpu_time() + $seconds; cpu_time() < $end;) {
        for ($i = 0; $i < 100000; $i++) { $sum ^= $i; } // the line of the loop
    }
    return $sum;
}

function heavy(float $seconds): void
{
    spin($seconds * 0.75); // the line of heavy
}

class Größe
{
    public function __construct(float $seconds)
    {
        spin($seconds * 0.25); // the line of light
    }
}

function split(float $seconds): void
{
    for ($i = 0; $i < 20; $i++) {
        heavy($seconds / 20);
        new Größe($seconds / 20);
    }
}

function callback(float $seconds): void
{
    \array_map(fn ($part) => spin($seconds * $part), [0.5, 0.5]); // the line of the closure
}

function built_in(float $seconds): void
{
    for ($text = \str_repeat('x', 1 << 20), $end = cpu_time() + $seconds; cpu_time() < $end;) {
        \sha1($text);
    }
}

function produce(float $seconds): \Generator
{
    for ($i = 0; $i < 10; $i++) {
        yield spin($seconds / 10);
    }
}

function generators(float $seconds): void
{
    foreach (produce($seconds) as $_) {
    }
}

function in_fiber(float $seconds): void
{
    spin($seconds);
}

function fibers(float $seconds): void
{
    (new \Fiber('Shop\in_fiber'))->start($seconds);
}

function recurse(int $depth, float $seconds): void
{
    $depth ? recurse($depth - 1, $seconds) : spin($seconds);
}

function deep(float $seconds): void
{
    recurse(200, $seconds);
}

function too_deep(float $seconds): void
{
    recurse(1500, $seconds);
}

// Without opcache, each request's functions take the addresses of those of the request before.
function made(string $colour, float $seconds): void
{
    eval("function made_$colour(\$seconds) { Shop\\spin(\$seconds); }");
    "made_$colour"($seconds);
}

function red(float $seconds): void
{
    made('red', $seconds);
}

function tan(float $seconds): void
{
    made('tan', $seconds);
}

function wait(): void
{
    echo "waiting\n";
    \stream_get_contents(STDIN);
}

$words = PHP_SAPI == 'cli' ? \array_slice($argv, 1) : \explode('+', $_SERVER['QUERY_STRING']);
foreach (\array_slice($words, 1) as $scene) {
    "Shop\\$scene"((float) $words[0]);
}
