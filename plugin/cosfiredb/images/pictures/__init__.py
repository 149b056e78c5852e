"""PNG and JPEG pictures: decoding them, and recovering the sky that they show."""
