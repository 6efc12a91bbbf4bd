"""The SQL store. Each transition is a function of a `Session`, written once for all databases."""
