"""One module, or package, for each command. It holds the command under its own name, with `_` for `-`."""
