"""One certificate authority for a stack, and a key for each role."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

ROLES = ("scheduler", "worker", "client")
_VALID_FOR = timedelta(days=730)
_RENEW_WITHIN = timedelta(days=90)
_CLOCK_SKEW = timedelta(days=1)


def issue(now: datetime | None = None) -> dict[str, str]:
    """PEM files by name. The authority's key is thrown away, so no further certificate can ever be made."""
    now = now or datetime.now(UTC)
    authority_key = ec.generate_private_key(ec.SECP256R1())

    def certify(role: str, key: ec.EllipticCurvePrivateKey) -> str:
        is_authority = key is authority_key
        usage = x509.KeyUsage(
            digital_signature=True,
            key_cert_sign=is_authority,
            crl_sign=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            encipher_only=False,
            decipher_only=False,
        )
        builder = (
            x509.CertificateBuilder()
            .subject_name(_name(role))
            .issuer_name(_name("authority"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + _VALID_FOR)
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(usage, critical=True)
            # Python 3.13 insists on both identifiers.
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()), False
            )
        )
        if not is_authority:
            # A client's key cannot be used to pose as the scheduler.
            serves = [] if role == "client" else [ExtendedKeyUsageOID.SERVER_AUTH]
            builder = builder.add_extension(
                x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH, *serves]), False
            )
        return builder.sign(authority_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()

    files = {"ca.crt": certify("authority", authority_key)}
    for role in ROLES:
        key = ec.generate_private_key(ec.SECP256R1())
        files[f"{role}.crt"] = certify(role, key)
        files[f"{role}.key"] = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ).decode()
    return files


def needs_renewal(files: dict[str, str]) -> bool:
    expiry = x509.load_pem_x509_certificate(files["ca.crt"].encode()).not_valid_after_utc
    return expiry - datetime.now(UTC) < _RENEW_WITHIN


def files_of_node(is_head: bool) -> list[str]:
    roles = ("worker", "scheduler") if is_head else ("worker",)
    return ["ca.crt", *(f"{role}.{kind}" for role in roles for kind in ("crt", "key"))]


def files_for_node(files: dict[str, str], is_head: bool) -> dict[str, str]:
    return {name: files[name] for name in files_of_node(is_head)}


def _name(role: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"daskup {role}")])
