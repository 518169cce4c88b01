"""The subcommands that this package adds to `sectorcast`."""
