"""From stored records back to the pixels that they were cut from."""
