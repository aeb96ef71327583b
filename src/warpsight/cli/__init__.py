"""The command line: thin adapters over the API. Only this package exits."""
