<?php
// twig.php FILE: compiles a template over and over. At each SIGUSR1 it notes which of Twig's
// methods are running, and at SIGTERM it writes those stacks to the file, folded.

require 'Twig/autoload.php';

function note_stack(): void
{
    $names = [];
    foreach (array_reverse(debug_backtrace(DEBUG_BACKTRACE_IGNORE_ARGS)) as $frame) {
        $name = ($frame['class'] ?? '') . '::' . $frame['function'];
        if (str_starts_with($name, 'Twig\\') && !str_contains($name, '{closure')) {
            $names[] = $name;
        }
    }
    $GLOBALS['folded'][] = implode(';', $names) . " 1\n";
}

pcntl_async_signals(true);
pcntl_signal(SIGUSR1, 'note_stack');
pcntl_signal(SIGTERM, function () {
    file_put_contents($GLOBALS['argv'][1], $GLOBALS['folded']);
    exit;
});
$row = '{% for item in items %}<li>{{ item.name|upper }}: {{ item.price * 1.2 }}</li>{% endfor %}';
$source = new Twig\Source(str_repeat($row, 20), 'list');
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['list' => '']));
echo "waiting\n";
while (true) {
    $twig->compileSource($source);
}
