"""`python -m oxherd_cli`, by which one command runs another."""

from oxherd_cli import main

main()
