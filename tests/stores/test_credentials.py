"""Each way to give credentials, the errors when they do not suffice, and that none is shown."""

import base64
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import parse_qsl, quote_plus
from uuid import uuid4

import pytest

from tests.stores.marks import on_azure, on_gcs
from tests.support.aws.proxy import Reply, Request, Server, error_reply, lose_request
from tests.support.catalogs.access import bearer, form, vend, when_asked
from tests.support.catalogs.gateway import json_reply
from tests.support.catalogs.https import Authority, HttpsFront
from tests.support.stores import azure, gcs
from tests.support.stores.azure import ACCOUNT, HOST, KEY, container_sas

TRACE = {"ICEPRESS_LOG": "trace"}
TOKEN = f"token-{uuid4().hex}"
CLIENT_SECRET = f"secret-{uuid4().hex}~+&="


class Issuer(Server):
    """Stands in for each service that issues tokens. It gives `TOKEN` to whoever asks."""

    def answer(self, request: Request) -> Reply:
        in_an_hour = str(int(time.time()) + 3600)
        return json_reply({"access_token": TOKEN, "expires_in": 3600, "expires_on": in_an_hour})


@pytest.fixture(scope="module")
def _issuer() -> Iterator[Issuer]:
    with closing(Issuer()) as issuer:
        yield issuer


@pytest.fixture
def issuer(_issuer: Issuer) -> Issuer:
    _issuer.reset()
    return _issuer


def signature_of(sas: str) -> str:
    return dict(parse_qsl(sas))["sig"]


def assert_absent(secrets, texts: dict[object, str]) -> None:
    for place, text in texts.items():
        for secret in {*secrets, *map(quote_plus, secrets)}:
            at = text.find(secret)
            assert at == -1, f"{place} holds a secret: {text[max(0, at - 300) : at + 100]}"


def check_compaction(site, *secrets: str, env=None) -> None:
    """It reads, lists and writes, and logs none of the secrets at the most talkative level."""
    table = site.table(files=2)

    outcome = site.run("compact", table.name, "--min-input-files=2", env=TRACE | (env or {}))

    table.assert_compacted()
    assert_absent(secrets, {"the output": outcome.stdout + outcome.stderr})


def failure_of(site, table, **others):
    outcome = site.run("compact", table.name, expect=1, **others)
    (failure,) = outcome.report["failures"]
    return failure


@on_gcs
def test_gcs_no_auth_sends_no_credentials(site, proxy):
    site.settings = site.store.endpoint() | {"gcs.no-auth": "true"}
    proxy.gate = None

    check_compaction(site)

    assert {request.headers["Authorization"] for request in proxy.requests} == {None}


@pytest.mark.slow
@on_gcs
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_variable_of_googles_emulators_names_the_endpoint(site, proxy, scheme):
    site.settings = site.store.credentials()
    host = proxy.url.replace("http://", scheme)

    check_compaction(site, gcs.TOKEN, env={"STORAGE_EMULATOR_HOST": host})


@pytest.mark.slow
@on_gcs
def test_a_service_accounts_key_file_signs_its_own_tokens(site, proxy):
    generate = ["openssl", "genpkey", "-quiet", "-algorithm", "RSA"]
    key = subprocess.run(generate, capture_output=True, text=True, check=True).stdout
    account = {
        "type": "service_account",
        "client_email": "maintenance@project.invalid",
        "private_key_id": "1",
        "private_key": key,
    }
    (file := site.root / "account.json").write_text(json.dumps(account))
    site.settings, proxy.gate = site.store.endpoint(), None

    check_compaction(site, key.splitlines()[5], env={"GOOGLE_APPLICATION_CREDENTIALS": str(file)})

    for request in proxy.requests:
        claims = json.loads(base64.urlsafe_b64decode(bearer(request).split(".")[1] + "=="))
        assert claims["iss"] == account["client_email"]


@on_gcs
def test_a_machine_in_google_cloud_has_its_own_identity(site, proxy, issuer):
    site.settings, proxy.gate = site.store.endpoint(), gcs.admit_tokens({TOKEN})

    check_compaction(site, TOKEN, env={"GCE_METADATA_HOST": issuer.url.removeprefix("http://")})

    (asked,) = issuer.requests
    assert asked.headers["Metadata-Flavor"] == "Google"


AZURE_PROPERTIES = {
    "Java's shared key": lambda store, _sas: {
        **store.endpoint(),
        "adls.auth.shared-key.account.name": ACCOUNT,
        "adls.auth.shared-key.account.key": KEY,
    },
    "Java's signature": lambda store, sas: {**store.endpoint(), f"adls.sas-token.{HOST}": sas},
    "Java's endpoint with a signature": lambda store, sas: {
        f"adls.connection-string.{HOST}": f"{store.account_url}/?{sas}"
    },
    "PyIceberg's signature": lambda store, sas: {**store.endpoint(), "adls.sas-token": f"?{sas}"},
    "connection string with a key": lambda store, _sas: {
        "adls.connection-string": store.connection_string()
    },
    "connection string with a signature": lambda store, sas: {
        "adls.connection-string": store.connection_string(f"SharedAccessSignature={sas}")
    },
}


@on_azure
@pytest.mark.parametrize("way", AZURE_PROPERTIES)
def test_a_key_or_a_signature_for_azure_in_the_properties(site, way):
    sas = container_sas(site.bucket)
    site.settings = AZURE_PROPERTIES[way](site.store, sas)

    check_compaction(site, KEY, signature_of(sas))


@pytest.mark.slow
@on_azure
@pytest.mark.parametrize("variable", ["AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_SAS_TOKEN"])
def test_a_key_or_a_signature_for_azure_in_a_variable(site, variable):
    sas = container_sas(site.bucket)
    site.settings = {}
    variables = {
        "AZURE_STORAGE_ENDPOINT": site.store.account_url,
        variable: KEY if variable.endswith("KEY") else sas,
    }

    check_compaction(site, KEY, signature_of(sas), env=variables)


@on_azure
def test_a_signature_in_the_properties_wins_over_a_key_in_a_variable(site):
    site.settings = site.store.endpoint() | {"adls.sas-token": container_sas(site.bucket)}

    check_compaction(site, env={"AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"wrong").decode()})


@on_azure
def test_a_bearer_token_for_azure(site, proxy):
    site.settings = site.store.endpoint() | {"adls.token": TOKEN}
    proxy.gate = azure.admit_tokens({TOKEN})

    check_compaction(site, TOKEN)


@on_azure
def test_a_service_principal_signs_in_once(site, proxy, issuer):
    principal = {"tenant-id": "tenant", "client-id": "client", "client-secret": CLIENT_SECRET}
    site.settings = site.store.endpoint() | {f"adls.{key}": it for key, it in principal.items()}
    proxy.gate = azure.admit_tokens({TOKEN})

    check_compaction(site, TOKEN, CLIENT_SECRET, env={"AZURE_AUTHORITY_HOST": issuer.url})

    (asked,) = issuer.requests
    assert asked.target.startswith("/tenant/")
    assert {"client_id": "client", "client_secret": CLIENT_SECRET}.items() <= form(asked).items()


@pytest.mark.slow
@on_azure
def test_a_pod_in_azure_has_a_workload_identity(site, proxy, issuer):
    site.settings, proxy.gate = site.store.endpoint(), azure.admit_tokens({TOKEN})
    (file := site.root / "federated-token").write_text(CLIENT_SECRET)
    variables = {
        "AZURE_AUTHORITY_HOST": issuer.url,
        "AZURE_TENANT_ID": "tenant",
        "AZURE_CLIENT_ID": "client",
        "AZURE_FEDERATED_TOKEN_FILE": str(file),
    }

    check_compaction(site, TOKEN, CLIENT_SECRET, env=variables)

    (asked,) = issuer.requests
    assert form(asked)["client_assertion"] == CLIENT_SECRET


@on_azure
def test_a_machine_in_azure_has_a_managed_identity(site, proxy, issuer):
    site.settings, proxy.gate = site.store.endpoint(), azure.admit_tokens({TOKEN})

    check_compaction(site, TOKEN, env={"IDENTITY_ENDPOINT": issuer.url})

    assert len(issuer.requests) == 1


@on_gcs
@pytest.mark.parametrize(
    "settings",
    [{"gcs.user-project": "payer"}, {"gcs.requester-pays": "true", "gcs.project-id": "payer"}],
    ids=["Java", "PyIceberg"],
)
def test_every_request_names_the_project_that_pays(site, proxy, settings):
    site.settings |= settings

    check_compaction(site)

    assert {request.headers["x-goog-user-project"] for request in proxy.requests} == {"payer"}


@on_gcs
def test_a_key_for_encryption_is_refused_and_not_ignored(site, proxy):
    table = site.table(files=0)
    site.settings["gcs.encryption-key"] = CLIENT_SECRET

    outcome = site.run("compact", table.name, expect=2)

    assert "gcs.encryption-key" in outcome.report["message"]
    assert CLIENT_SECRET not in outcome.stdout + outcome.stderr
    assert proxy.requests == []


@pytest.mark.slow
def test_https_under_a_private_authority(site, proxy):
    authority = Authority(site.root)
    with closing(HttpsFront(proxy.url, authority)) as front:
        for key, endpoint in site.store.endpoint().items():
            site.settings[key] = endpoint.replace(proxy.url, front.url)
        site.settings["ssl.cabundle"] = str(authority.bundle)

        check_compaction(site)


def test_wrong_credentials_are_a_denial_that_names_the_file(site):
    table, wrong = site.table(), base64.b64encode(uuid4().bytes).decode()
    for key, value in site.settings.items():
        site.settings[key] = value.replace(site.store.secret, wrong)

    failure = failure_of(site, table)

    assert failure["kind"] == "access_denied"
    assert table.load().metadata_location in failure["message"]
    assert wrong not in failure["message"]


@on_azure
def test_a_signature_that_only_reads_is_denied_the_first_write(site):
    table, sas = site.table(), container_sas(site.bucket, permissions="rl")
    site.settings = site.store.endpoint() | {"adls.sas-token": sas}

    failure = failure_of(site, table)

    assert failure["kind"] == "access_denied"
    assert f"{table.folder}data/" in failure["message"]
    assert_absent([signature_of(sas)], {"the message": failure["message"]})
    table.assert_not_compacted()


def test_a_bucket_that_does_not_exist_is_named(site):
    table, missing = site.table(), site.store.root("no-such-bucket")

    outcomes = [
        site.run("plan", table.name, "--out", f"{missing}/run", expect=1),
        site.run("--state", f"{missing}/state", "maintain", table.name, expect=1),
        site.run("--state", f"{missing}/state", "history", table.name, expect=1),
    ]

    for outcome in outcomes:
        assert "no-such-bucket" in outcome.stdout
    table.assert_not_compacted()


@on_azure
def test_a_location_without_an_account_asks_for_the_property(site):
    table = site.table(folder=f"abfss://{site.bucket}/db/t/")
    site.settings = {"adls.account-key": KEY}

    outcome = site.run("compact", table.name, expect=None)

    assert outcome.report["status"] == "failed"
    assert "adls.account-name" in outcome.report["message"]


@on_azure
@pytest.mark.parametrize(
    "settings",
    [
        {"adls.account-key": f"{CLIENT_SECRET} is not base64"},
        {"adls.sas-token": CLIENT_SECRET.replace("=", "")},
        {"adls.token": f"{CLIENT_SECRET}\n{CLIENT_SECRET}"},
        {f"adls.connection-string.{HOST}": f"AccountName={ACCOUNT};AccountKey={CLIENT_SECRET}"},
    ],
    ids=["key", "signature", "token", "endpoint"],
)
def test_a_malformed_secret_for_azure_is_refused_and_not_repeated(site, settings):
    table = site.table(files=0)
    site.settings = site.store.endpoint() | settings

    outcome = site.run("compact", table.name, env=TRACE, expect=None)

    assert outcome.report["status"] == "failed"
    assert_absent([CLIENT_SECRET[:30]], {"the output": outcome.stdout + outcome.stderr})


@on_azure
def test_a_malformed_connection_string_is_not_passed_over_for_another_identity(site):
    table = site.table(files=0)
    site.settings = site.store.endpoint() | {"adls.connection-string": f"AccountKey:{TOKEN}"}

    outcome = site.run("compact", table.name, env=TRACE, expect=2)

    assert "adls.connection-string" in outcome.report["message"]
    assert_absent([TOKEN], {"the output": outcome.stdout + outcome.stderr})


@on_gcs
def test_a_malformed_token_for_gcs_is_refused_and_not_repeated(site):
    table = site.table(files=0)
    site.settings["gcs.oauth2.token"] = f"{TOKEN}\n{TOKEN}"

    outcome = site.run("compact", table.name, env=TRACE, expect=None)

    assert outcome.report["status"] == "failed"
    assert_absent([TOKEN], {"the output": outcome.stdout + outcome.stderr})


def passing_credentials(site) -> tuple[dict[str, str], str]:
    """The kind that each request carries as they are, and their secret part."""
    if site.location.startswith("gs:"):
        return site.store.credentials(), gcs.TOKEN
    sas = container_sas(site.bucket)
    return {f"adls.sas-token.{HOST}": sas}, signature_of(sas)


def test_an_error_that_repeats_the_request_is_shown_without_the_secret(site, proxy):
    table = site.table()
    credentials, secret = passing_credentials(site)
    site.settings = site.store.endpoint() | credentials

    def echo(request, _forward):
        seen = f"{request.target.rpartition('&')[2]} {request.headers['Authorization']}"
        return error_reply(request, 403, "AccessDenied", seen)

    proxy.on("GetObject", lose_request, times=1)
    proxy.on("PutObject", echo)

    outcome = site.run("compact", table.name, env=TRACE, expect=1)

    assert_absent([secret], {"the output": outcome.stdout + outcome.stderr})


def test_a_whole_run_at_the_most_talkative_level_shows_and_stores_no_secret(rest, gateway):
    table = rest.table(files=2)
    vended, secret = passing_credentials(rest)
    gateway.on("LoadTable", when_asked(lambda body: vend(body, vended)))
    rest.settings |= rest.store.credentials()
    state, folder = ("--state", f"{rest.location}/state"), rest.root / "run"
    commands = [
        ("plan", table.name, "--out", folder, "--min-input-files=2"),
        ("rewrite", folder),
        ("commit", folder),
        ("maintain", table.name, "--expire-older-than=0s"),
        ("inspect", table.name, "--html", rest.root / "page.html"),
        ("doctor", table.name),
    ]

    outcomes = [rest.run(*state, *command, env=TRACE) for command in commands]

    table.assert_clean()
    assert all(outcome.stderr for outcome in outcomes), "nothing was logged"
    stored = {path: path.read_bytes() for path in rest.root.rglob("*") if path.is_file()}
    stored |= {it: rest.store.get(it) for it in rest.objects(f"{rest.location}/")}
    texts = {place: content.decode("latin-1") for place, content in stored.items()}
    texts |= {it[0]: out.stdout + out.stderr for it, out in zip(commands, outcomes, strict=True)}
    assert_absent([secret, rest.store.secret], texts)
