"""A folder for each way of making a view. `core.method_table` lists them."""
