"""`palme bench`: our speed beside installed peers, or beside a stated limit."""
