from cobnut.extension_points import Normalizer


class NoIndexHtml(Normalizer):
    """Spells /docs/index.html as /docs/, for sites that link to both."""

    def normalize(self, url: str, scope: str) -> str:
        address, mark, query = url.partition("?")
        if address.endswith("/index.html"):
            return address.removesuffix("index.html") + mark + query
        return url
