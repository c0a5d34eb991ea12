"""Model recipes, benchmarks and the papers' experiments. Run them from the checkout with `-m`."""
