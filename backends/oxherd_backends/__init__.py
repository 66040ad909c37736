"""The seam between Oxherd and queue servers, and one driver for each."""
