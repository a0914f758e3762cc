"""Random tables and MERGEs, with native MERGE as the judge. See tests/README.md."""
