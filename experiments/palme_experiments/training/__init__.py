"""Recipes, their data sources, and running them."""
