"""The `lwm` command."""
