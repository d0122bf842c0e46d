"""The normalizer for a chain that must not be empty."""

from collections.abc import Sequence

from cobnut.extension_points import Normalizer


class PassNormalizer(Normalizer):
    """Leaves every URL as it is."""

    def normalize_many(self, urls: Sequence[str], scope: str) -> Sequence[str]:
        return urls
