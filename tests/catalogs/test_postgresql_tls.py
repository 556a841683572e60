"""TLS to PostgreSQL: what each `sslmode` encrypts and checks, and signing in by certificate."""

from pathlib import Path

import pytest

from tests.support.catalogs.https import Authority
from tests.support.catalogs.postgresql import (
    BY_CERTIFICATE,
    ONLY_WITH_TLS,
    ONLY_WITHOUT_TLS,
    OWNER,
    PASSWORD,
    Certificates,
)
from tests.support.catalogs.sites import PostgresqlSite, properties

VERIFYING = ("verify-ca", "verify-full")


@pytest.fixture
def certificates(postgresql: PostgresqlSite) -> Certificates:
    return postgresql.database.server.certificates


@pytest.fixture(scope="module")
def stranger(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """An authority that has not signed the server's certificate."""
    return Authority(tmp_path_factory.mktemp("stranger")).bundle


def connect(site: PostgresqlSite, uri: str, *flags: str, **variables: object) -> None:
    site.at(uri, "status", *flags, env={name: str(value) for name, value in variables.items()})


def refusal(site: PostgresqlSite, uri: str, *flags: str, **variables: object) -> str:
    """The message of a connection that must fail before anybody has signed in."""
    before = site.database.server.log()
    env = {name: str(value) for name, value in variables.items()}

    message = site.at(uri, "status", *flags, env=env, expect=1).report["message"]

    logged = site.database.server.log()[len(before) :]
    assert not any("connection authorized" in line for line in logged)
    return message


def test_every_mode_but_disable_encrypts_if_the_server_can(postgresql, certificates):
    uri = postgresql.database.uri

    connect(postgresql, uri(user=ONLY_WITH_TLS))
    for mode in ("allow", "prefer", "require"):
        connect(postgresql, uri(user=ONLY_WITH_TLS, sslmode=mode))
    for mode in VERIFYING:
        connect(postgresql, uri(user=ONLY_WITH_TLS, sslmode=mode, sslrootcert=certificates.bundle))
    connect(postgresql, uri(user=ONLY_WITHOUT_TLS, sslmode="disable"))
    connect(postgresql, uri(user=ONLY_WITHOUT_TLS), PGSSLMODE="disable")
    assert "no encryption" in refusal(postgresql, uri(user=ONLY_WITH_TLS, sslmode="disable"))


def test_a_server_without_tls_is_taken_only_by_the_modes_that_allow_it(postgresql, certificates):
    uri = postgresql.database.uri

    with postgresql.database.server.changed(ssl="off"):
        for mode in ("disable", "allow", "prefer"):
            connect(postgresql, uri(sslmode=mode))
        for mode in ("require", *VERIFYING):
            assert "TLS" in refusal(postgresql, uri(sslmode=mode, sslrootcert=certificates.bundle))
        assert "TLS" in refusal(postgresql, uri(), PGSSLMODE="require")


def test_a_certificate_of_another_authority_is_refused(postgresql, certificates, stranger):
    database = postgresql.database

    for mode in ("require", *VERIFYING):
        uri = database.uri(sslmode=mode, sslrootcert=stranger)
        assert "sslrootcert" in refusal(postgresql, uri)
    for mode in VERIFYING:
        assert "sslrootcert" in refusal(postgresql, database.uri(sslmode=mode))
    jdbc_uri = database.jdbc_uri(user=OWNER, password=PASSWORD, ssl="true")
    assert "sslrootcert" in refusal(postgresql, jdbc_uri)

    # `sslrootcert` is the only authority, whoever else is trusted.
    uri = database.uri(sslmode="verify-full", sslrootcert=stranger)
    trusted = properties({"ssl.cabundle": certificates.bundle})
    assert "sslrootcert" in refusal(postgresql, uri, *trusted, SSL_CERT_FILE=certificates.bundle)


def test_the_authority_can_be_named_in_each_way(postgresql, certificates):
    uri, bundle = postgresql.database.uri(sslmode="verify-full"), certificates.bundle

    connect(postgresql, uri, PGSSLROOTCERT=bundle)
    connect(postgresql, uri, *properties({"jdbc.sslrootcert": bundle}))
    connect(postgresql, uri, *properties({"ssl.cabundle": bundle}))
    # This variable moves the system's authorities.
    connect(postgresql, uri, SSL_CERT_FILE=bundle)


def test_only_verify_full_refuses_a_certificate_for_another_host(postgresql, certificates):
    database, trust = postgresql.database, {"sslrootcert": certificates.bundle}
    jdbc_uri = database.jdbc_uri(user=OWNER, password=PASSWORD, ssl="true", **trust)
    connect(postgresql, jdbc_uri)

    with database.server.presenting("misnamed"):
        for mode in ("require", "verify-ca"):
            connect(postgresql, database.uri(sslmode=mode, **trust))
        for uri in (database.uri(sslmode="verify-full", **trust), jdbc_uri):
            assert "elsewhere.invalid" in refusal(postgresql, uri)


def test_a_self_signed_certificate_is_verified_by_itself_and_by_no_other(postgresql, certificates):
    uri, own = postgresql.database.uri, certificates.certificate("self-signed")
    assert "sslrootcert" in refusal(postgresql, uri(sslmode="verify-ca", sslrootcert=own))

    with postgresql.database.server.presenting("self-signed"):
        for mode in ("require", *VERIFYING):
            connect(postgresql, uri(sslmode=mode, sslrootcert=own))
        other = uri(sslmode="verify-ca", sslrootcert=certificates.bundle)
        assert "sslrootcert" in refusal(postgresql, other)


def test_a_host_that_is_only_the_common_name_does_not_pass_verify_full(postgresql, certificates):
    uri, trust = postgresql.database.uri, {"sslrootcert": certificates.bundle}

    with postgresql.database.server.presenting("common-name"):
        connect(postgresql, uri(sslmode="verify-ca", **trust))
        assert "not valid for name" in refusal(postgresql, uri(sslmode="verify-full", **trust))


def test_a_certificate_of_version_1_serves_where_it_need_not_be_verified(postgresql, certificates):
    uri = postgresql.database.uri
    client = {
        "sslcert": certificates.certificate("version-1"),
        "sslkey": certificates.key("version-1"),
    }

    with postgresql.database.server.presenting("version-1"):
        connect(postgresql, uri(user=ONLY_WITH_TLS))
        connect(postgresql, uri(user=BY_CERTIFICATE, password=None, sslmode="require", **client))
        verifying = uri(sslmode="verify-ca", sslrootcert=certificates.bundle)
        assert "version 1" in refusal(postgresql, verifying)


def test_a_password_is_bound_to_the_channel_if_that_is_required(postgresql):
    uri = postgresql.database.uri

    connect(postgresql, uri(channel_binding="require"))
    assert "binding" in refusal(postgresql, uri(channel_binding="require", sslmode="disable"))


def test_a_client_certificate_signs_in_without_a_password(postgresql, certificates):
    table = postgresql.table()
    certificate, key = certificates.certificate("client"), certificates.key("client")
    login = {"user": BY_CERTIFICATE, "password": None, "sslmode": "require"}
    uri = postgresql.database.uri

    assert "client certificate" in refusal(postgresql, uri(**login))
    connect(postgresql, uri(**login), PGSSLCERT=certificate, PGSSLKEY=key)
    postgresql.at(uri(**login, sslcert=certificate, sslkey=key), "compact", table.name)

    table.assert_compacted()


@pytest.mark.parametrize("name", ["sslrootcert", "sslcert", "sslkey"])
def test_a_file_that_is_missing_or_not_pem_is_named(postgresql, certificates, name):
    good = {
        "sslrootcert": certificates.bundle,
        "sslcert": certificates.certificate("client"),
        "sslkey": certificates.key("client"),
    }
    (postgresql.root / "text").write_text("not PEM")

    for file in (postgresql.root / "absent", postgresql.root / "text"):
        uri = postgresql.database.uri(sslmode="verify-full", **good | {name: file})
        message = postgresql.at(uri, "status", expect=2).report["message"]
        assert name in message
        assert str(file) in message
