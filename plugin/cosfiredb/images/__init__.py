"""From a FITS file, picture or array to the pixels around one source."""
