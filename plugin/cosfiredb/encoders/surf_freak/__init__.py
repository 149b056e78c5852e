"""Bags of SURF and FREAK visual words (Jabeen et al.), for photographs and textures."""
