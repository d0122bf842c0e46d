"""For sites whose links give the same parameters in several orders."""

from cobnut.extension_points import Normalizer


class QuerystringNormalizer(Normalizer):
    """Sorts the parameters of the query, keeping repeats."""

    def normalize(self, url: str, scope: str) -> str:
        if "&" not in url:
            return url
        address, hash_sign, fragment = url.partition("#")
        path, mark, query = address.partition("?")
        return path + mark + "&".join(sorted(filter(None, query.split("&")))) + hash_sign + fragment
