"""`bpy.ops.nerflab`: the buttons, and the chains of jobs behind them."""
