"""From a cutout to the clean frame that filters see. Start at ``preparation.prepare``."""
