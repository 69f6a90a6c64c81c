"""The `pietwin` commands. Each imports what it computes with inside its body, so that `--help` is instant."""
