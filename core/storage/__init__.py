"""The one door to stored bytes: get, put, conditional put, list and delete. No rename and no append."""

from .bucket import aws_variables
from .claims import claim_seconds_left
from .folder import Compression, Folder, damage, local, unique_name

__all__ = ["Compression", "Folder", "aws_variables", "claim_seconds_left", "damage", "local", "unique_name"]
