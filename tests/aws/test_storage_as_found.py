"""Buckets in other Regions, with demanding policies, that bill the reader, or behind a role."""

import json
import random
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest

from tests.support.aws.emulator import ACCOUNT, REGION
from tests.support.aws.proxy import Proxy, Request, error_reply, refuse
from tests.support.aws.tables import BUCKET, PREFIX, Lake, Table

OTHER_REGION = "eu-west-1"
FROM_AFAR = f"--catalog-property=s3.region={OTHER_REGION}"
S3_OPERATIONS = (
    *("GetObject", "HeadObject", "PutObject", "DeleteObject", "DeleteObjects", "ListObjects"),
    *("CreateMultipartUpload", "UploadPart", "CompleteMultipartUpload"),
)
# This budget gives parts of 8 MiB.
EVERYTHING = ("--memory-budget-bytes", "256MiB", "--expire-older-than", "0s")
ROLE = f"arn:aws:iam::{ACCOUNT}:role/lake-access"
# A request to STS has neither a key nor a target, so the proxy takes it for a listing.
TO_STS = "ListObjects"


def properties(*pairs: str) -> list[str]:
    return [f"--catalog-property={pair}" for pair in pairs]


def credential_of(request: Request) -> list[str]:
    """The key's id, the day, the Region and the service that a request was signed for."""
    return re.search("Credential=([^,]+)", request.headers["Authorization"])[1].split("/")


def refuse_unless(proxy: Proxy, operations, is_allowed, status=403, code="AccessDenied", **headers):
    """Returns the list to which refused requests are added."""
    refused = []

    def fault(request, forward):
        if is_allowed(request):
            return forward()
        refused.append(request)
        reply = error_reply(request, status, code)
        reply.headers |= headers
        return reply

    for operation in operations:
        proxy.on(operation, fault)
    return refused


def misdirect(proxy: Proxy, status: int, code: str, region: str = REGION):
    """Refuses the requests for the lake that are not signed for its Region, and names `region`."""

    def is_allowed(request):
        return credential_of(request)[2] == REGION or not request.target.startswith(f"/{BUCKET}")

    header = {"x-amz-bucket-region": region}
    return refuse_unless(proxy, S3_OPERATIONS, is_allowed, status, code, **header)


@pytest.fixture
def table(lake: Lake) -> Table:
    return lake.table()


@pytest.fixture
def big_table(lake: Lake) -> Table:
    """Its files make an output that is uploaded in parts."""
    table, generator = lake.table(files=0), random.Random(0)
    noise = [[generator.randbytes(16 * 1024) for _ in range(128)] for _ in range(5)]
    table.add_files({f"data/{number}.parquet": values for number, values in enumerate(noise)})
    return table


@pytest.fixture(scope="module")
def analyst(emulator) -> dict[str, str]:
    """The keys of someone who may use Glue and assume `ROLE`, which may use Glue and the data."""

    def policy(**statement):
        statements = [{"Effect": "Allow", **statement}]
        return json.dumps({"Version": "2012-10-17", "Statement": statements})

    iam = emulator.client("iam")
    trust = policy(Action="sts:AssumeRole", Principal={"AWS": f"arn:aws:iam::{ACCOUNT}:root"})
    iam.create_role(RoleName="lake-access", AssumeRolePolicyDocument=trust)
    rights = policy(Action=["s3:*", "glue:*"], Resource="*")
    iam.put_role_policy(RoleName="lake-access", PolicyName="lake", PolicyDocument=rights)
    iam.create_user(UserName="visitor")
    rights = policy(Action=["glue:*", "sts:AssumeRole"], Resource="*")
    iam.put_user_policy(UserName="visitor", PolicyName="visit", PolicyDocument=rights)
    key = iam.create_access_key(UserName="visitor")["AccessKey"]
    return {
        "AWS_ACCESS_KEY_ID": key["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"],
    }


def signers(proxy: Proxy, service: str) -> set[str]:
    credentials = map(credential_of, proxy.requests)
    return {credential[0] for credential in credentials if credential[3] == service}


def requests_for_a_role(proxy: Proxy) -> list[dict[str, list[str]]]:
    to_sts = [request for request in proxy.requests if credential_of(request)[3] == "sts"]
    return [parse_qs(request.body.decode()) for request in to_sts]


def test_a_bucket_in_another_region_costs_one_refusal(icepress, big_table, proxy, emulator):
    at_home = {"LocationConstraint": OTHER_REGION}
    emulator.client("s3").create_bucket(Bucket="home", CreateBucketConfiguration=at_home)
    refused = misdirect(proxy, 301, "PermanentRedirect")
    icepress.global_arguments = ("--catalog", "glue", "--state", "s3://home/state", "--json")

    icepress(FROM_AFAR, "maintain", big_table.name, *EVERYTHING)

    big_table.assert_compacted()
    big_table.assert_clean()
    assert len(refused) == 1
    assert proxy.seen("UploadPart") != []


def test_a_signature_for_the_wrong_region_is_made_again(icepress, table, proxy):
    refused = misdirect(proxy, 400, "AuthorizationHeaderMalformed")

    icepress(FROM_AFAR, "compact", table.name)

    table.assert_compacted()
    assert len(refused) == 1


@pytest.mark.parametrize("region", ["evil.example/", "ap-south-1"])
def test_a_region_that_is_no_name_or_is_wrong_is_not_chased(icepress, table, proxy, region):
    refused = misdirect(proxy, 301, "PermanentRedirect", region)

    message = icepress(FROM_AFAR, "compact", table.name, expect=1).report["message"]

    assert "bucket's region" in message
    assert {credential_of(request)[2] for request in refused} <= {OTHER_REGION, "ap-south-1"}
    assert len(refused) <= 6


def test_a_policy_that_demands_the_encryption_header_is_met(icepress, big_table, proxy):
    refuse_unless(
        proxy,
        ("PutObject", "CreateMultipartUpload"),
        lambda request: request.headers["x-amz-server-side-encryption"] == "AES256",
    )

    icepress("compact", big_table.name, expect=1)
    icepress(*properties("s3.sse.type=s3"), "maintain", big_table.name, *EVERYTHING)

    big_table.assert_compacted()


def test_every_request_to_a_requester_pays_bucket_agrees_to_pay(icepress, big_table, proxy):
    def pays(request):
        is_signed = "x-amz-request-payer" in request.headers["Authorization"]
        return is_signed and request.headers["x-amz-request-payer"] == "requester"

    refused = refuse_unless(proxy, S3_OPERATIONS, pays)

    icepress(*properties("s3.requester-pays=True"), "maintain", big_table.name, *EVERYTHING)

    big_table.assert_compacted()
    big_table.assert_clean()
    assert refused == []
    icepress("inspect", big_table.name, expect=1)


def test_javas_role_is_assumed_once_for_the_catalog_and_the_data(icepress, table, proxy, analyst):
    icepress("compact", table.name, env=analyst, expect=1)
    proxy.reset()
    role = properties(f"client.assume-role.arn={ROLE}", "client.assume-role.external-id=abc")

    icepress(*role, "compact", table.name, env=analyst)

    table.assert_compacted()
    (request,) = requests_for_a_role(proxy)
    assert (request["ExternalId"], request["RoleSessionName"]) == (["abc"], ["icepress"])
    assert analyst["AWS_ACCESS_KEY_ID"] not in signers(proxy, "glue") | signers(proxy, "s3")


@pytest.mark.parametrize("key", ["s3.role-arn", "client.role-arn"])
def test_pyicebergs_role_is_for_the_data_alone(icepress, table, proxy, analyst, emulator, key):
    elsewhere = properties(f"{key}={ROLE}", f"s3.endpoint={emulator.url}")

    icepress(*elsewhere, "compact", table.name, env=analyst)

    table.assert_compacted()
    assert signers(proxy, "glue") == {analyst["AWS_ACCESS_KEY_ID"]}
    # STS is not looked for at the endpoint of S3.
    assert len(requests_for_a_role(proxy)) == 1


def deny_the_role(request, _forward):
    denial = f"User: visitor is not authorized to perform: sts:AssumeRole on resource: {ROLE}"
    error = f"<Error><Code>AccessDenied</Code><Message>{denial}</Message></Error>"
    reply = error_reply(request, 403, "AccessDenied")
    reply.body = f"<ErrorResponse>{error}</ErrorResponse>".encode()
    return reply


def test_a_role_that_may_not_be_assumed_is_named_and_not_gone_round(icepress, table, proxy):
    proxy.on(TO_STS, deny_the_role)

    role = properties(f"client.assume-role.arn={ROLE}")
    (failure,) = icepress(*role, "compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "access_denied"
    assert ROLE in failure["message"]
    assert "trust policy" in failure["message"]
    assert signers(proxy, "glue") == set()


def test_nothing_expires_if_the_role_is_denied_just_as_the_other_tables_are_listed(
    icepress, table, proxy, analyst
):
    table.overwrite()
    before = table.objects()
    denials = [deny_the_role]

    def sts(request, forward):
        if credential_of(request)[3] != "sts":
            return forward()
        if proxy.seen("GetDatabases") and denials:
            return denials.pop()(request, forward)
        # Keys that are about to run out are asked for again at each request.
        soon = datetime.now(UTC) + timedelta(seconds=5)
        reply = forward()
        reply.body = re.sub(rb"(?<=<Expiration>)[^<]*", f"{soon:%FT%TZ}".encode(), reply.body)
        return reply

    proxy.on(TO_STS, sts)
    role = properties(f"client.assume-role.arn={ROLE}")

    report = icepress(*role, "expire", table.name, "--older-than", "0s", expect=1).report

    # The SDK remembers a denial for a while, so a later request would fail too.
    assert report["message"].startswith("cannot list the tables of db")
    assert "trust policy" in report["message"]
    assert table.objects() == before


def test_a_directory_bucket_is_refused_before_any_request_to_it(icepress, table, proxy):
    with table.edit_metadata() as metadata:
        metadata["location"] = f"s3://fast--use1-az4--x-s3/{PREFIX}"

    for command in ("compact", "expire", "orphans"):
        (failure,) = icepress(command, table.name, expect=1).report["failures"]
        assert failure["kind"] == "unsupported"
        assert "directory buckets" in failure["message"]
    assert [request for request in proxy.requests if "--x-s3" in request.target] == []


def test_an_encrypted_catalog_that_is_closed_names_the_rights_on_its_key(icepress, table, proxy):
    proxy.on("GetTable", refuse(400, "GlueEncryptionException", "Unable to decrypt"))

    (failure,) = icepress("compact", table.name, expect=1).report["failures"]

    assert failure["kind"] == "access_denied"
    assert "CatalogKmsKeyArn" in failure["message"]


def test_a_ca_bundle_that_is_missing_is_refused_unless_only_the_variable_names_it(icepress, table):
    refusal = icepress(*properties("ssl.cabundle=none.pem"), "compact", table.name, expect=2)
    warned = icepress("compact", table.name, env={"AWS_CA_BUNDLE": "none.pem"})

    assert "none.pem (ssl.cabundle)" in refusal.stdout + refusal.stderr
    assert "none.pem (AWS_CA_BUNDLE)" in warned.stderr


def test_a_table_of_s3_tables_in_another_catalog_is_refused(icepress, table, proxy):
    """The service would delete the new files, since its own metadata would not name them."""
    with table.edit_metadata() as metadata:
        metadata["location"] = "s3://1a2b--table-s3"

    for command in ("compact", "manifests", "expire"):
        (failure,) = icepress(command, table.name, expect=1).report["failures"]
        assert failure["kind"] == "unsupported"
        assert "table bucket's ARN" in failure["message"]
    assert proxy.seen("PutObject", "UpdateTable") == []
