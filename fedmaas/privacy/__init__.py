"""A private round: clipped integers, masks that only keepers can remove, noise, and its cost."""
