"""From a cutout to a descriptor, and from a descriptor to a code."""
