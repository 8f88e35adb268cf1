"""The command line, recipes, data sources, evaluation, reports and benchmarks."""
