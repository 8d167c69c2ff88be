"""A certificate authority for one test."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    """`path` is the file of its own certificate."""

    def __init__(self, folder, name="authority"):
        self._folder, self._name, self._key = folder, _name(name), ec.generate_private_key(ec.SECP256R1())
        may_sign = x509.KeyUsage(*[False] * 5, True, True, False, False)
        self.path, _ = self._write(name, self._key, x509.BasicConstraints(ca=True, path_length=None), may_sign)

    def issue(self, host):
        """The files of a certificate for the host's name, and of its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        return self._write(host, key, x509.SubjectAlternativeName([x509.DNSName(host)]))

    def _write(self, name, key, *extensions):
        now, day, public = datetime.now(UTC).replace(tzinfo=None), timedelta(days=1), key.public_key()
        builder = x509.CertificateBuilder(self._name, _name(name), public, x509.random_serial_number(), now - day)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        for extension in (*extensions, issuer, x509.SubjectKeyIdentifier.from_public_key(public)):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        pem, paths = serialization.Encoding.PEM, (self._folder / f"{name}.crt", self._folder / f"{name}.key")
        paths[0].write_bytes(builder.not_valid_after(now + day).sign(self._key, hashes.SHA256()).public_bytes(pem))
        paths[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        return paths


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])
