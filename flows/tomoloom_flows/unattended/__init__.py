"""`tomoloom serve`: a supervisor, the Prefect server that it may start, and the service that runs the scans."""
