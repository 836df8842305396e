"""The jobs that the command line and the server ask for."""
