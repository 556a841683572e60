"""What `icepress doctor` finds in S3 and Glue."""

import pytest

from tests.support.aws.doctor import BAD, CLINIC, FOLDER, examine
from tests.support.aws.doctor import optimizers as optimizers
from tests.support.aws.doctor import table as table
from tests.support.aws.emulator import ACCOUNT
from tests.support.aws.proxy import error_reply, refuse
from tests.support.aws.tables import SCHEMA, Table
from tests.support.reports import findings

OPTIMIZERS = ("compaction", "retention", "orphan_file_deletion")
A_MONTH = {"Days": 30}


@pytest.fixture
def s3(emulator, table):
    client = emulator.client("s3")
    yield client
    client.delete_bucket_lifecycle(Bucket=CLINIC)


def set_rules(s3, *rules):
    numbered = [{"ID": f"rule-{n}", "Status": "Enabled", **it} for n, it in enumerate(rules, 1)]
    s3.put_bucket_lifecycle_configuration(Bucket=CLINIC, LifecycleConfiguration={"Rules": numbered})


@pytest.mark.usefixtures("optimizers")
def test_a_healthy_table_passes_every_check(icepress, table, proxy):
    examined = examine(icepress, table, expect=0)

    checks = ("permissions", "locations", "optimizer", "lifecycle", "versioning", "cost")
    assert {(it["check"], it["level"]) for it in examined["findings"]} == {
        (check, "ok") for check in checks
    }
    asked = [(it.json["CatalogId"], it.json["Type"]) for it in proxy.seen("GetTableOptimizer")]
    assert sorted(asked) == sorted((ACCOUNT, kind) for kind in OPTIMIZERS)


@pytest.mark.parametrize("kind", OPTIMIZERS)
def test_a_glue_optimizer_is_found_if_it_is_enabled(icepress, table, optimizers, kind):
    optimizers.update(dict.fromkeys(OPTIMIZERS, False) | {kind: True})

    (message,) = findings(examine(icepress, table), "optimizer", *BAD)

    assert [it for it in OPTIMIZERS if it in message] == [kind]


@pytest.mark.usefixtures("optimizers")
@pytest.mark.parametrize(
    "scope",
    [
        {"Filter": {}},
        {"Filter": {"Prefix": "tab"}},
        {"Filter": {"Prefix": f"{FOLDER}data/"}},
        {"Filter": {"And": {"Prefix": FOLDER, "ObjectSizeGreaterThan": 100}}},
        {"Prefix": "tables/"},
    ],
    ids=["whole bucket", "above", "inside", "with a size", "old form"],
)
def test_an_expiration_rule_over_the_table_is_a_problem(icepress, table, s3, scope):
    set_rules(
        s3, {"Filter": {"Prefix": "logs/"}, "Expiration": A_MONTH}, {**scope, "Expiration": A_MONTH}
    )

    (message,) = findings(examine(icepress, table, expect=1), "lifecycle", "problem")

    assert "rule-2" in message
    assert "rule-1" not in message


@pytest.mark.usefixtures("optimizers")
def test_rules_that_delete_no_live_file_are_no_problem(icepress, table, s3):
    set_rules(
        s3,
        {"Filter": {"Prefix": "tables/patients/"}, "Expiration": A_MONTH},
        {"Filter": {}, "Expiration": A_MONTH, "Status": "Disabled"},
        {"Filter": {}, "Expiration": {"ExpiredObjectDeleteMarker": True}},
        {"Filter": {}, "NoncurrentVersionExpiration": {"NoncurrentDays": 7}},
        {"Filter": {}, "AbortIncompleteMultipartUpload": {"DaysAfterInitiation": 1}},
        {"Filter": {}, "Transitions": [{**A_MONTH, "StorageClass": "STANDARD_IA"}]},
    )

    assert findings(examine(icepress, table, expect=0), "lifecycle", *BAD) == []


@pytest.mark.usefixtures("optimizers")
def test_versioning_is_a_warning_unless_a_rule_removes_old_versions(icepress, lake, s3):
    s3.create_bucket(Bucket="versioned")
    s3.put_bucket_versioning(Bucket="versioned", VersioningConfiguration={"Status": "Enabled"})
    lake.catalog.create_table("db.versioned", SCHEMA, f"s3://versioned/{FOLDER}")
    table = Table(lake, "versioned", FOLDER)

    def warnings(prefix):
        rule = {"Filter": {"Prefix": prefix}, "NoncurrentVersionExpiration": {"NoncurrentDays": 7}}
        rules = {"Rules": [{"ID": "old", "Status": "Enabled", **rule}]}
        s3.put_bucket_lifecycle_configuration(Bucket="versioned", LifecycleConfiguration=rules)
        return findings(examine(icepress, table, expect=0), "versioning", "warning")

    for elsewhere in ("logs/", f"{FOLDER}metadata/"):
        (message,) = warnings(elsewhere)
        assert "versioned" in message
    assert warnings("tables/") == []
    table.drop()


@pytest.mark.usefixtures("optimizers")
@pytest.mark.parametrize(
    ("operation", "key", "code", "permission"),
    [
        ("GetTable", "", "AccessDeniedException", "glue:GetTable"),
        ("GetObject", r"\.json$", "AccessDenied", "s3:GetObject"),
        ("GetObject", r"\.parquet$", "AccessDenied", "s3:GetObject"),
        ("GetObject", r"\.parquet$", "KMS.AccessDeniedException", "kms:Decrypt"),
        ("ListObjects", "", "AccessDenied", "s3:ListBucket"),
    ],
)
def test_a_missing_permission_is_a_problem_that_names_it(
    icepress, table, proxy, operation, key, code, permission
):
    proxy.on(operation, refuse(400 if operation == "GetTable" else 403, code), key=key)

    examined = examine(icepress, table, expect=1)

    assert permission in " ".join(findings(examined, "permissions", "problem"))


def test_a_check_that_is_denied_is_not_passed(icepress, table, proxy):
    def deny_bucket_settings(request, forward):
        is_setting = request.target.partition("?")[2].startswith(("lifecycle", "versioning"))
        return error_reply(request, 403, "AccessDenied") if is_setting else forward()

    proxy.on("ListObjects", deny_bucket_settings)
    proxy.on("GetTableOptimizer", refuse(400, "AccessDeniedException"))

    examined = examine(icepress, table, expect=0)

    for check, permission in {
        "optimizer": "glue:GetTableOptimizer",
        "lifecycle": "s3:GetLifecycleConfiguration",
        "versioning": "s3:GetBucketVersioning",
    }.items():
        assert findings(examined, check, "ok") == []
        assert permission in findings(examined, check, "warning")[0]


def test_a_stack_that_does_not_exist_is_named(icepress):
    icepress.global_arguments = ("--stack", "no-such-stack", "--json")

    assert "no-such-stack" in icepress("doctor", expect=1).report["message"]
