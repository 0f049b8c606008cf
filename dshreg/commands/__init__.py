"""One module per verb, each with `add_arguments` and `main`. They only translate."""
