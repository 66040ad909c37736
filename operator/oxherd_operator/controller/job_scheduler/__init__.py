"""The reconciler of JobSchedulers."""
