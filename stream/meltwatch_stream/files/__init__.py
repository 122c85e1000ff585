"""Tables and frame sets, as other programs read and write them."""
