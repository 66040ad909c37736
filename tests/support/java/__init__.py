"""Java programs that the tests run."""
