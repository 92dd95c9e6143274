"""The NERFLAB render engine, and its connection to the view server."""
