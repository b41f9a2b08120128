<?php
// A page of a shop, by Twig and Parsedown.
require 'Twig/autoload.php';
require 'Parsedown/autoload.php';

const PAGE = <<<'PAGE'
    {% for product in products|sort((a, b) => b.cents <=> a.cents) %}
      <h2>{{ product.name }}</h2>
      {{ product.text|markdown }}
      <b>{{ (product.cents / 100)|number_format(2) }}</b>
    {% endfor %}
    PAGE;

$products = array_map(fn($n) => ['name' => "Product <$n>", 'cents' => $n * 137,
                                 'text' => "A *fine* thing, with [$n parts](/parts/$n)."],
                      range(1, 200));
$twig = new Twig\Environment(new Twig\Loader\ArrayLoader(['page' => PAGE]));
$twig->addFilter(new Twig\TwigFilter('markdown', fn($text) => (new Parsedown)->text($text),
                                     ['is_safe' => ['html']]));
echo $twig->render('page', ['products' => $products]);
