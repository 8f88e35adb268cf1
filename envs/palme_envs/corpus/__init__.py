"""A generated stand-in for the web: varied objects, layouts and cameras, with words about them."""
