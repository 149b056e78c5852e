"""From pixels to components, and from components to galaxies. See docs/galaxies.md."""
