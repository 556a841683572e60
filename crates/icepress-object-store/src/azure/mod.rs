//! Azure Storage, through its Blob API, which also serves accounts with a hierarchical namespace.
//!
//! `account` finds a location's endpoint and credentials, and `page` reads a listing.

mod account;
mod page;

use async_trait::async_trait;
use http::{HeaderMap, HeaderValue};
use icepress::{ObjectLocation, Properties, Result};
use object_store::azure::{AzureAuthorizer, AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::HttpRequest;
use object_store::{ObjectMeta, ObjectStore};

use crate::failure::Failure;
use crate::service::{Page, PageRequest, Service, invalid, variable};
use crate::transport::{RETRIES, Transport};
use account::{Account, Credentials};

/// The version of the API that `object_store` asks for.
const API_VERSION: &str = "2023-11-03";
const COLD_TIERS: [&str; 3] = ["Cool", "Cold", "Archive"];

pub(crate) struct Azure {
    objects: MicrosoftAzure,
    transport: Transport,
    url: String,
    account: String,
    is_anonymous: bool,
}

impl Azure {
    pub(crate) fn open(
        location: &ObjectLocation<'_>,
        properties: &Properties,
        transport: Transport,
    ) -> Result<Self> {
        let account = Account::of(location, properties, &variable)?;
        let is_anonymous = account.credentials == Credentials::Anonymous;

        let objects = builder_with(account.credentials)
            .with_use_emulator(false)
            .with_account(&account.name)
            .with_endpoint(account.endpoint.clone())
            .with_container_name(location.bucket)
            .with_skip_signature(is_anonymous)
            .with_retry(RETRIES)
            .with_http_connector(transport.clone())
            .build()
            // The decoder's own message could quote some of the key.
            .map_err(|_| {
                invalid("the account's key, its SAS token or an AZURE_ variable is malformed")
            })?;
        Ok(Self {
            objects,
            transport,
            url: format!("{}/{}", account.endpoint, location.bucket),
            account: account.name,
            is_anonymous,
        })
    }
}

#[async_trait]
impl Service for Azure {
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
        "Credentials come from properties such as adls.sas-token or adls.account-key, or else from \
         the AZURE_ variables or the machine's managed identity"
    }

    async fn authorise(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if self.is_anonymous {
            let version = HeaderValue::from_static(API_VERSION);
            request.headers_mut().insert("x-ms-version", version);
            return Ok(());
        }
        let credential = self.objects.credentials().get_credential().await?;
        AzureAuthorizer::new(&credential, &self.account).try_authorize(request)
    }

    fn listing_query<'a>(&self, request: &PageRequest<'a>) -> Vec<(&'static str, &'a str)> {
        let mut query = vec![
            ("restype", "container"),
            ("comp", "list"),
            ("include", "metadata"),
            ("prefix", request.prefix),
        ];
        match (request.token, request.after) {
            (Some(token), _) => query.push(("marker", token)),
            (None, Some(after)) => query.push(("startFrom", after)),
            (None, None) => {}
        }
        query
    }

    fn read_page(&self, answer: &str) -> Result<Page, Failure> {
        page::read(answer)
    }

    fn tag_of(&self, object: ObjectMeta) -> Option<String> {
        object.e_tag
    }

    /// A tier that a blob only inherits from its account does not count. A new file would get the
    /// same, so no table there would ever be compacted.
    fn cold_class(&self, headers: &HeaderMap) -> Option<String> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        if header("x-ms-access-tier-inferred") == Some("true") {
            return None;
        }
        let tier = header("x-ms-access-tier")?;
        COLD_TIERS.contains(&tier).then(|| tier.to_owned())
    }
}

fn builder_with(credentials: Credentials) -> MicrosoftAzureBuilder {
    let builder = MicrosoftAzureBuilder::new();
    match credentials {
        // With a token, even an empty one, no other credentials are looked for.
        Credentials::Anonymous => builder.with_bearer_token_authorization(""),
        Credentials::Bearer(token) => builder.with_bearer_token_authorization(token),
        Credentials::Sas(token) => builder.with_config(AzureConfigKey::SasKey, token),
        Credentials::SharedKey(key) => builder.with_access_key(key),
        Credentials::ClientSecret { tenant, id, secret } => MicrosoftAzureBuilder::from_env()
            .with_credential_type("client_secret")
            .with_client_secret_authorization(id, secret, tenant),
        Credentials::OfEnvironment => MicrosoftAzureBuilder::from_env(),
    }
}
