"""The work of a worker: cut sources from images, and encode them."""
