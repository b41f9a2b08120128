<?php
// Usage: shop.php SCENE MILLISECONDS, or the same as a request's `scene` and `ms`.
// Each scene works for about that much CPU time in each of its places.
namespace Shop;

function cpu_time() {
    $usage = getrusage();
    return $usage['ru_utime.tv_sec'] + $usage['ru_stime.tv_sec'] +
        ($usage['ru_utime.tv_usec'] + $usage['ru_stime.tv_usec']) / 1e6;
}

// Prints the pid and PHP's own list of callers, outermost first, and works. An entry there has a
// function, and the place from which it was called.
function witness() {
    $frames = [getmypid()];
    $name = '{main}';
    foreach (array_reverse(debug_backtrace()) as $call) {
        $frames[] = "$name\t" . ($call['file'] ?? '') . "\t" . ($call['line'] ?? 0);
        $name = $call['function'];
        if (isset($call['class']) && !str_starts_with($name, '{closure:'))
            $name = strtok($call['class'], "\0") . '::' . preg_replace('/.*\\\\/', '', $name);
    }
    echo implode("\t", $frames), "\n";
    for ($deadline = cpu_time() + SECONDS; cpu_time() < $deadline;)
        count_to(5000);
    return 0;
}

function count_to($times) {
    for ($i = 0, $sum = 1; $i < $times; $i++)
        $sum = ($sum * 3 + $i) % 1009;
    return $sum;
}

class Cart {
    static function fill() {
        (new static)->total();
    }

    function total() {
        array_map(function () {
            witness();
        }, [1]);
        $this->größe();
        $this->missing();
    }

    function größe() {
        witness();
    }

    function __call($name, $arguments) {
        witness();
    }
}

class Basket extends Cart {}

function inner() {
    yield 1;
    yield witness();
}

function middle() {
    yield from inner();
}

function outer() {
    yield from middle();
}

function descend($depth) {
    $depth == 0 ? witness() : descend($depth - 1);
}

function account() {
    Basket::fill();
    foreach (inner() as $_);
    foreach (outer() as $_);
    descend(150);
    (new class { function anonymous() { witness(); } })->anonymous();
    if (class_exists('Fiber'))
        (new \Fiber(function () { witness(); }))->start();
}

function light($times) {
    return count_to($times);
}

function heavy($times) {
    return count_to(3 * $times);
}

// The rounds vary in length, or they could keep step with the samples.
function split() {
    for ($deadline = cpu_time() + SECONDS, $sum = 0; cpu_time() < $deadline;) {
        $times = mt_rand(5000, 35000);
        $sum += light($times) + heavy($times);
    }
}

// Nothing in the loop makes the evaluator store its place in the frame.
function arithmetic($times) {
    $sum = getmypid(); // before the loop
    for ($i = 0; $i < $times; $i++) $sum = ($sum * 3 + $i) % 1009; // the loop
    return $sum;
}

function lines() {
    for ($deadline = cpu_time() + SECONDS; cpu_time() < $deadline;)
        arithmetic(500000);
}

function callbacks() {
    $list = range(1, 1000);
    for ($deadline = cpu_time() + SECONDS; cpu_time() < $deadline;)
        array_map(fn($n) => $n + 1, $list);
}

// Functions of one shape take turns at the same addresses.
function reuse() {
    $text = str_repeat('a', 100000);
    for ($deadline = cpu_time() + SECONDS; cpu_time() < $deadline;) {
        foreach (['aa' => 'md5', 'bb' => 'sha1'] as $name => $digest) {
            file_put_contents("$name.php", "<?php return fn(\$t) => $digest(\$t);");
            (require "./$name.php")($text);
        }
    }
}

define('SECONDS', ($_GET['ms'] ?? $argv[2]) / 1000);
('Shop\\' . ($_GET['scene'] ?? $argv[1]))();
