//! What a deployed stack was given, so that the command line can work as it does.

use icepress::maintenance::{Pattern, Selection};
use icepress::{Engine, Error, ErrorKind, Options, Result};
use icepress_aws::Aws;
use icepress_aws::internal::Refusal;

pub struct Deployment {
    pub state_bucket: String,
    pub tables: Selection,
    pub catalog_id: Option<String>,
    pub kms_key: Option<String>,
    pub vacuum_engine: Option<Engine>,
    pub athena_workgroup: Option<String>,
    /// The folders that its roles can reach.
    pub folders: Vec<String>,
}

impl Deployment {
    pub async fn load(aws: &Aws, name: &str) -> Result<Self> {
        let reply = aws_sdk_cloudformation::Client::new(aws.config().await)
            .describe_stacks()
            .stack_name(name)
            .send()
            .await;
        let reply = reply.map_err(|error| {
            Refusal::from(error).into_error(
                &format!("find the stack {name}"),
                "cloudformation:DescribeStacks",
            )
        })?;
        let stack = reply.stacks().first();
        let output = stack.and_then(|stack| {
            stack
                .outputs()
                .iter()
                .find(|output| output.output_key() == Some("StateBucket"))?
                .output_value()
        });
        let foreign = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{name} is not a finished icepress stack: it has no output StateBucket"),
            )
        };
        let parameter = |key: &str| {
            let value = stack?
                .parameters()
                .iter()
                .find(|parameter| parameter.parameter_key() == Some(key))?
                .parameter_value()?;
            Some(value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let text = |key: &str| parameter(key).unwrap_or_default();
        let first = format!(
            "{}/{}",
            text("DataBucket"),
            text("DataPrefix").trim_matches('/')
        );
        let more = text("MoreDataBuckets");
        let folders = more
            .split(',')
            .map(str::trim)
            .filter(|bucket| !bucket.is_empty())
            .chain([first.trim_end_matches('/')]);
        Ok(Self {
            state_bucket: output.ok_or_else(foreign)?.to_owned(),
            tables: Selection {
                included: Pattern::list(&text("Tables"))?,
                excluded: Pattern::list(&text("ExcludeTables"))?,
            },
            catalog_id: parameter("CatalogId"),
            kms_key: parameter("KmsKeyArn"),
            vacuum_engine: parse_vacuum_engine(parameter("VacuumEngine"))?,
            athena_workgroup: parameter("AthenaWorkGroup"),
            folders: folders.map(|folder| format!("s3://{folder}/")).collect(),
        })
    }
}

pub(crate) fn parse_vacuum_engine(text: Option<String>) -> Result<Option<Engine>> {
    let mut options = Options::default();
    text.iter()
        .try_for_each(|text| options.set("vacuum-engine", text))
        .map(|()| options.vacuum_engine)
}
