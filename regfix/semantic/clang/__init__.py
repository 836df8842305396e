"""The only importer of libclang."""
