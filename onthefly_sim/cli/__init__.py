"""The `onthefly-sim` command: one module per subcommand."""
