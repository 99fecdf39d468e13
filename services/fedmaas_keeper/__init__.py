"""The keeper: removes the masks from sums and adds the noise."""
