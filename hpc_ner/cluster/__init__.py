"""Planning a grid, launching its tasks and watching them."""
