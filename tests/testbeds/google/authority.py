"""A throwaway certificate authority that vouches for *.googleapis.com."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

_ISSUER = "CN=Testbed authority"


def _certificate(subject, key, signer, *extensions):
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string(_ISSUER),
        subject_name=x509.Name.from_rfc4514_string(subject),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=7),
    )
    # Python's strict checks want both identifiers.
    own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
    signers = x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key())
    for each in (own, signers, *extensions):
        builder = builder.add_extension(each, critical=each in extensions)
    return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)


def create(path):
    """Writes the authority's certificate to `path`, and returns the server's TLS context."""
    signer, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    usage = x509.KeyUsage(*[False] * 5, True, True, False, False)  # Signs certificates and revocations.
    path.write_bytes(_certificate(_ISSUER, signer, signer, x509.BasicConstraints(True, 0), usage))
    names = x509.SubjectAlternativeName([x509.DNSName("*.googleapis.com")])
    server = path.with_name("googleapis.pem")
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    server.write_bytes(_certificate("CN=googleapis.com", key, signer, names) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server)
    return context
