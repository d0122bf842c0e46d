"""Which certificates to believe."""

import ssl

from cobnut.extension_points import Configuration

_CA_FILE = "http.tls.ca.file"


class Trust:
    def __init__(self, conf: Configuration) -> None:
        self._verify = conf.get_bool("http.tls.certificates.check", True)
        self._authorities = ""
        self._contexts: dict[tuple[str, ...], ssl.SSLContext] = {}
        if conf[_CA_FILE]:
            file = conf.rules(_CA_FILE)
            # Bundles name their authorities in comments, in any script; OpenSSL takes only ASCII here.
            self._authorities = file.text.encode("ascii", "ignore").decode()
            try:
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=self._authorities)
            except (ssl.SSLError, ValueError):
                raise conf.error(_CA_FILE, f"{file.name} holds no certificate in PEM form") from None

    def context(self, *protocols: str) -> ssl.SSLContext:
        """A context that offers these protocols. It is made on first use, since that is slow."""
        if protocols not in self._contexts:
            self._contexts[protocols] = self._create()
            self._contexts[protocols].set_alpn_protocols(protocols)
        return self._contexts[protocols]

    def _create(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self._verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            return context
        system = ssl.get_default_verify_paths()  # SSL_CERT_FILE and SSL_CERT_DIR, if they are set
        if system.cafile or system.capath:
            context.load_default_certs()
        else:
            import certifi

            context.load_verify_locations(certifi.where())
        if self._authorities:
            context.load_verify_locations(cadata=self._authorities)
        return context
