"""Suites, rollouts, records and blame."""
