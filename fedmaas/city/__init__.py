"""Cities: a network, where people travel in it, and who they are."""

from fedmaas.city.folder import bundled_cities, load_city
from fedmaas.city.links import read_links, write_links
from fedmaas.city.model import City, Demand, Profiles

__all__ = ["City", "Demand", "Profiles", "bundled_cities", "load_city", "read_links", "write_links"]
