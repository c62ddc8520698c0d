"""Fetch, assemble, build, boot and measure the patched kernel."""
