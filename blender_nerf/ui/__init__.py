"""The sidebar's panels, the viewport's overlay and the add-on's preferences."""
