"""No secret reaches the output, the logs, a plan, the state folder or the table."""

from urllib.parse import quote_plus

import pytest

from tests.support.aws.tables import BUCKET
from tests.support.catalogs.access import CLIENT_SECRET, CREDENTIAL, Keys, OAuth, admit_only, vend
from tests.support.catalogs.gateway import amend, error_reply, json_reply
from tests.support.catalogs.sites import properties

TRACE = {"ICEPRESS_LOG": "trace"}
API_KEY = "api-key-5c1e"
TOKEN = "token-9d2b41"


def assert_absent(secrets: list[str], texts: dict[object, str]) -> None:
    for place, text in texts.items():
        for secret in {*secrets, *map(quote_plus, secrets)}:
            at = text.find(secret)
            assert at == -1, f"{place} holds a secret: {text[max(0, at - 300) : at + 100]}"


def printed(*outcomes) -> dict[object, str]:
    return {" ".join(it.command[4:5]): it.stdout + it.stderr for it in outcomes}


@pytest.mark.parametrize("rest", ["rest-on-s3"], indirect=True)
def test_a_whole_run_at_the_most_talkative_level_shows_and_stores_none(rest, gateway):
    table, vended, own = rest.table(files=2), Keys(), Keys()
    gateway.gate = oauth = OAuth()
    gateway.on("LoadTable", amend(lambda body: vend(body, vended.vended())))
    admit_only(rest.servers.aws_proxy, vended)
    flags = properties({"credential": CREDENTIAL, "header.X-Api-Key": API_KEY, **own.properties()})
    folder = rest.root / "run"
    commands = [
        ("plan", table.name, "--out", folder, "--min-input-files", 2),
        ("rewrite", folder),
        ("commit", folder),
        ("maintain", table.name, "--expire-older-than", "0s"),
        ("inspect", table.name, "--html", rest.root / "page.html"),
        ("doctor", table.name),
    ]

    outcomes = [rest.run(*command, *flags, env=TRACE) for command in commands]

    table.assert_clean()
    assert all(outcome.stderr for outcome in outcomes), "nothing was logged"
    s3 = rest.emulator.client("s3")
    stored = {path: path.read_bytes() for path in rest.root.rglob("*") if path.is_file()}
    assert {"plan.json", "page.html"} <= {path.name for path in stored}
    for key in table.objects():
        stored[key] = s3.get_object(Bucket=BUCKET, Key=key)["Body"].read()
    secrets = [CLIENT_SECRET, API_KEY, vended.secret, vended.token, own.secret, own.token]
    texts = {place: content.decode("latin-1") for place, content in stored.items()}
    assert_absent(secrets + oauth.issued, printed(*outcomes) | texts)


def test_a_signed_request_is_logged_without_its_keys(rest):
    table, keys = rest.table(files=0), Keys()
    flags = properties({"rest.sigv4-enabled": "true", **keys.properties("client")})

    outcome = rest.run("compact", table.name, *flags, env=TRACE)

    assert all(keys.signed(request, "execute-api") for request in rest.servers.gateway.requests)
    assert_absent([keys.secret, keys.token], printed(outcome))


@pytest.mark.parametrize(
    ("settings", "answer"),
    [
        ({"token": TOKEN}, error_reply(401, f"the token {TOKEN} has expired")),
        ({"token": f"{TOKEN}\n{TOKEN}"}, error_reply(401)),
        ({"header.X-Api-Key": API_KEY}, error_reply(403, f"no such key: {API_KEY}")),
        (
            {"credential": CREDENTIAL},
            json_reply({"error": "invalid_client", "error_description": CLIENT_SECRET}, 400),
        ),
        ({"credential": CREDENTIAL}, json_reply({"access_token": [TOKEN]})),
        ({"credential": CREDENTIAL}, json_reply(TOKEN)),
    ],
    ids=["echoed token", "unfit token", "echoed header", "echoed secret", "odd field", "odd reply"],
)
def test_an_error_does_not_repeat_one(rest, gateway, settings, answer):
    gateway.gate = lambda _request: answer

    outcome = rest.run("compact", "db.t", *properties(settings), env=TRACE, expect=None)

    assert outcome.report["status"] == "failed"
    assert_absent([TOKEN, API_KEY, CLIENT_SECRET], printed(outcome))


def test_a_mistake_on_the_command_line_does_not_repeat_one(rest, gateway):
    with_password = gateway.url.replace("//", f"//admin:{API_KEY}@")
    variables = {"ICEPRESS_CATALOG_TOKEN": TOKEN, "ICEPRESS_CATALOG_CREDENTIAL": CREDENTIAL}
    mistakes = [
        ("compact", "db.t", "--catalog", with_password),
        ("compact", "db.t", "--catalog-property", f"token:{TOKEN}"),
    ]

    outcomes = [rest.run(*words, env=variables, expect=2) for words in mistakes]
    outcomes.append(rest.run("--help", env=variables))

    assert gateway.requests == []
    gateway.gate = lambda _request: error_reply(401)
    flags = properties({"oauth2-server-uri": with_password})
    outcomes.append(rest.run("compact", "db.t", *flags, env=variables | TRACE, expect=None))
    assert outcomes[-1].report["status"] == "failed"
    for outcome in outcomes:
        assert_absent([TOKEN, API_KEY, CLIENT_SECRET], printed(outcome))
