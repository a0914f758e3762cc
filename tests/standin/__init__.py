"""A strict stand-in for Redshift and other servers, in front of real PostgreSQL. See README.md."""
from .login import AUTH_DIGEST, AUTH_TOKEN
from .products import PRODUCTS
from .rules import RULES
from .server import Standin

__all__ = ["AUTH_DIGEST", "AUTH_TOKEN", "PRODUCTS", "RULES", "Standin"]
