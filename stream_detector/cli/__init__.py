"""The commands. Each parses its options and calls into the layers below."""
