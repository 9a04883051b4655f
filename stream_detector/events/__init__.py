"""Events in columns, the roles of their fields, and their decoding."""
