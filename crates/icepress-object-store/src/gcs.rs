//! Google Cloud Storage, through its XML API.

use async_trait::async_trait;
use chrono::DateTime;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use icepress::{Listed, ObjectLocation, Properties, Result};
use object_store::client::HttpRequest;
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ObjectMeta, ObjectStore};
use serde::Deserialize;

use crate::failure::Failure;
use crate::service::{
    Page, PageRequest, Service, checked_endpoint, invalid, refuse_any_of, variable,
};
use crate::transport::{RETRIES, Transport};

const DEFAULT_ENDPOINT: &str = "https://storage.googleapis.com";
const COLD_CLASSES: [&str; 3] = ["NEARLINE", "COLDLINE", "ARCHIVE"];

/// Without these, files would be written with another key, or as another account.
const UNSUPPORTED_PROPERTIES: [&str; 4] = [
    "gcs.encryption-key",
    "gcs.decryption-key",
    "gcs.kms-key-name",
    "gcs.impersonate.service-account",
];

pub(crate) struct Gcs {
    objects: GoogleCloudStorage,
    transport: Transport,
    url: String,
    is_anonymous: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListBucketResult {
    /// It is required so that other XML, such as a proxy's page, is not taken for an empty listing.
    #[serde(rename = "Name")]
    _bucket: String,
    #[serde(default)]
    contents: Vec<Contents>,
    #[serde(default)]
    is_truncated: bool,
    next_continuation_token: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Contents {
    key: String,
    size: u64,
    last_modified: String,
}

impl Gcs {
    pub(crate) fn open(
        location: &ObjectLocation<'_>,
        properties: &Properties,
        mut transport: Transport,
    ) -> Result<Self> {
        refuse_any_of(properties, &UNSUPPORTED_PROPERTIES)?;

        let mut builder = GoogleCloudStorageBuilder::from_env();
        let emulator = emulator_endpoint();
        let endpoint = properties.get("gcs.service.host").map(str::to_owned);
        let uses_emulator = endpoint.is_none() && emulator.is_some();
        let endpoint = endpoint
            .or(emulator)
            .or(builder.get_config_value(&GoogleConfigKey::BaseUrl));
        let endpoint = checked_endpoint(endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT))?;
        let url = format!("{endpoint}/{}", location.bucket);

        // PyIceberg passes the token to gcsfs, which also takes these three words.
        let (token, is_anonymous) = match properties.get("gcs.oauth2.token") {
            Some("anon") => (None, true),
            Some("google_default" | "cloud") => (None, false),
            Some(token) => (Some(token), false),
            None => (None, uses_emulator || properties.is("gcs.no-auth", "true")),
        };
        if token.is_some() || is_anonymous {
            // With a token, even an empty one, no other credentials are looked for.
            builder = GoogleCloudStorageBuilder::new().with_bearer_token(token.unwrap_or_default());
        }

        if let Some(project) = paying_project(properties) {
            let project = HeaderValue::from_str(project)
                .map_err(|_| invalid("the project that is to pay has no valid name"))?;
            transport.headers.insert("x-goog-user-project", project);
            transport.headers_under = format!("{endpoint}/");
        }

        let objects = builder
            .with_bucket_name(location.bucket)
            .with_base_url(&endpoint)
            .with_skip_signature(is_anonymous)
            .with_retry(RETRIES)
            .with_http_connector(transport.clone())
            .build()
            .map_err(|_| {
                // The parser's own message could quote a private key.
                invalid(
                    "Google's credentials cannot be read: GOOGLE_APPLICATION_CREDENTIALS, or \
                     gcloud's own file, must hold a service account's key or a user's login",
                )
            })?;
        Ok(Self {
            objects,
            transport,
            url,
            is_anonymous,
        })
    }
}

#[async_trait]
impl Service for Gcs {
    fn objects(&self) -> &dyn ObjectStore {
        &self.objects
    }

    fn transport(&self) -> &Transport {
        &self.transport
    }

    fn url(&self) -> &str {
        &self.url
    }

    fn advice(&self) -> &'static str {
        "Credentials come from gcs.oauth2.token, or else from GOOGLE_APPLICATION_CREDENTIALS, \
         gcloud's login or the machine's service account"
    }

    async fn authorise(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if self.is_anonymous {
            return Ok(());
        }
        let credential = self.objects.credentials().get_credential().await?;
        let header = HeaderValue::try_from(format!("Bearer {}", credential.bearer));
        let mut header = header.map_err(|error| object_store::Error::Generic {
            store: "GCS",
            source: error.into(),
        })?;
        header.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, header);
        Ok(())
    }

    fn listing_query<'a>(&self, request: &PageRequest<'a>) -> Vec<(&'static str, &'a str)> {
        let mut query = vec![("list-type", "2"), ("prefix", request.prefix)];
        match (request.token, request.after) {
            (Some(token), _) => query.push(("continuation-token", token)),
            (None, Some(after)) => query.push(("start-after", after)),
            (None, None) => {}
        }
        query
    }

    fn read_page(&self, answer: &str) -> Result<Page, Failure> {
        read_page(answer)
    }

    /// Google's conditions go by an object's generation, and not by its ETag.
    fn tag_of(&self, object: ObjectMeta) -> Option<String> {
        object.version
    }

    fn cold_class(&self, headers: &HeaderMap) -> Option<String> {
        let class = headers.get("x-goog-storage-class")?.to_str().ok()?;
        COLD_CLASSES.contains(&class).then(|| class.to_owned())
    }
}

/// The endpoint in the variable by which Google's own clients find an emulator.
fn emulator_endpoint() -> Option<String> {
    let host = variable("STORAGE_EMULATOR_HOST")?;
    if host.contains("://") {
        Some(host)
    } else {
        Some(format!("http://{host}"))
    }
}

/// The project that is billed for requests to a Requester Pays bucket.
fn paying_project(properties: &Properties) -> Option<&str> {
    if properties.is("gcs.requester-pays", "true") {
        return properties.get("gcs.project-id");
    }
    properties.get("gcs.user-project")
}

fn read_page(answer: &str) -> Result<Page, Failure> {
    let listing: ListBucketResult = quick_xml::de::from_str(answer)
        .map_err(|error| Failure::Unexpected(format!("the answer is no listing: {error}")))?;
    let next_token = listing.next_continuation_token.filter(|it| !it.is_empty());
    if listing.is_truncated && next_token.is_none() {
        let fault = "the listing is cut short, and has no token with which to go on";
        return Err(Failure::Unexpected(fault.to_owned()));
    }

    let mut objects = Vec::new();
    for object in listing.contents {
        let modified = DateTime::parse_from_rfc3339(&object.last_modified).ok();
        let modified_ms = modified.map(|time| time.timestamp_millis());
        objects.push(Listed::new(object.key, object.size, modified_ms));
    }
    Ok(Page {
        objects,
        is_hierarchical: false,
        next_token,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_listed_just_as_it_is() {
        let keys = ["t/", "t//a", "t/../a", " t/a ", "t/a&amp;b"];
        let mut answer = "<ListBucketResult><Name>lake</Name>".to_owned();
        for key in keys {
            answer += &format!(
                "<Contents><Key>{key}</Key><LastModified>1970-01-01T00:00:01.5Z</LastModified>\
                 <Size>3</Size></Contents>"
            );
        }

        let page = read_page(&format!("{answer}</ListBucketResult>")).unwrap();

        let names = Vec::from_iter(page.objects.iter().map(|it| it.name.as_str()));
        assert_eq!(names, ["t/", "t//a", "t/../a", " t/a ", "t/a&b"]);
        assert_eq!(page.objects[0].modified_ms, Some(1500));
    }

    #[test]
    fn an_answer_that_may_lack_keys_is_no_listing() {
        let cut_short = "<R><Name>lake</Name><IsTruncated>true</IsTruncated></R>";

        for answer in ["", "<html><p>Sign in</p></html>", cut_short] {
            assert!(read_page(answer).is_err(), "{answer}");
        }
    }
}
