//! Finds the endpoint and the credentials of the storage account that a location is in.
//!
//! Java's properties each name their account, and PyIceberg's are for a single one. Those are not
//! used for a location in another account, where the same container and path are another file.

use std::collections::HashMap;

use icepress::{ObjectLocation, Properties, Result};

use crate::service::{checked_endpoint, invalid, refuse_any_of};

/// A table's metadata chooses a location's host, so credentials go only to these domains, or to an
/// endpoint that the settings name.
const AZURE_DOMAINS: [&str; 5] = [
    ".core.windows.net",
    ".core.chinacloudapi.cn",
    ".core.usgovcloudapi.net",
    ".fabric.microsoft.com",
    ".storage.azure.net",
];

pub(super) struct Account {
    pub name: String,
    /// The URL under which the account's containers are, with no slash at its end.
    pub endpoint: String,
    pub credentials: Credentials,
}

#[derive(PartialEq)]
#[cfg_attr(test, derive(Debug))]
pub(super) enum Credentials {
    Anonymous,
    Bearer(String),
    Sas(String),
    SharedKey(String),
    ClientSecret {
        tenant: String,
        id: String,
        secret: String,
    },
    /// Whatever the `AZURE_` variables name, or else the machine's managed identity.
    OfEnvironment,
}

/// The settings that are for one account without saying so in their keys.
#[derive(Default)]
struct SingleAccount {
    name: Option<String>,
    endpoint: Option<String>,
    sas_token: Option<String>,
    shared_key: Option<String>,
}

/// Looks up an environment variable.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Account {
    pub(super) fn of(
        location: &ObjectLocation<'_>,
        properties: &Properties,
        variable: Variables<'_>,
    ) -> Result<Self> {
        refuse_any_of(properties, &["adls.token-credential-provider"])?;

        let mut single = SingleAccount::of(properties, variable)?;
        let Some(name) = location
            .account()
            .map(str::to_lowercase)
            .or(single.name.clone())
        else {
            return Err(invalid(
                "it names no account: write container@account.dfs.core.windows.net, or give \
                 adls.account-name",
            ));
        };

        // Java takes this for a URL, whose query may be a SAS token.
        let own_url = property_for(&name, "adls.connection-string.", properties);
        let (own_endpoint, token_in_url) = match own_url.map(|url| (url, url.split_once('?'))) {
            Some((_, Some((endpoint, token)))) => (Some(endpoint), Some(token)),
            Some((url, None)) => (Some(url), None),
            None => (None, None),
        };

        if let Some(other) = single.name.as_ref().filter(|other| **other != name) {
            if single.endpoint.is_some() && own_endpoint.is_none() {
                return Err(invalid(format!(
                    "it is in the account {name}, and the endpoint is that of {other}"
                )));
            }
            single = SingleAccount::default();
        }

        let endpoint = match own_endpoint.or(single.endpoint.as_deref()) {
            Some(endpoint) => blob_endpoint(endpoint),
            None => default_endpoint(&name, location, properties)?,
        };
        let own_token = token_in_url.or(property_for(&name, "adls.sas-token.", properties));
        if let Some(token) = own_token {
            single.sas_token = Some(token.to_owned());
        }
        Ok(Self {
            name,
            endpoint: checked_endpoint(&endpoint)?,
            credentials: credentials(single, properties)?,
        })
    }
}

impl SingleAccount {
    fn of(properties: &Properties, variable: Variables<'_>) -> Result<Self> {
        let property = |key: &str| properties.get(key).map(str::to_owned);
        let text = property("adls.connection-string");
        let text = text.or_else(|| variable("AZURE_STORAGE_CONNECTION_STRING"));
        let mut connection = match text {
            Some(text) => parts_of_connection_string(&text)?,
            None => HashMap::new(),
        };

        let mut single = Self {
            name: property("adls.account-name").or(property("adls.auth.shared-key.account.name")),
            endpoint: property("adls.account-host").map(|host| with_scheme(&host, properties)),
            sas_token: property("adls.sas-token"),
            shared_key: property("adls.account-key")
                .or(property("adls.auth.shared-key.account.key")),
        };

        // A connection string counts only if the properties name no other account.
        let connections_name = connection.remove("accountname");
        if single.name.is_none() || connections_name.is_none() || single.name == connections_name {
            single.name = single.name.or(connections_name);
            single.endpoint = single.endpoint.or(connection.remove("blobendpoint"));
            if single.sas_token.is_none() && single.shared_key.is_none() {
                single.sas_token = connection.remove("sharedaccesssignature");
                single.shared_key = connection.remove("accountkey");
            }
            if let (None, Some(name), Some(suffix)) = (
                &single.endpoint,
                &single.name,
                connection.get("endpointsuffix"),
            ) && suffix != "core.windows.net"
            {
                single.endpoint = Some(format!("https://{name}.blob.{suffix}"));
            }
        }

        if single.endpoint.is_none() && properties.get("adls.blob-storage-authority").is_none() {
            single.endpoint = variable("AZURE_STORAGE_ENDPOINT");
        }
        let name = single.name.take();
        single.name = name
            .or_else(|| account_in(single.endpoint.as_deref()?))
            .or_else(|| variable("AZURE_STORAGE_ACCOUNT_NAME"))
            .map(|name| name.to_lowercase());
        Ok(single)
    }
}

/// Chooses in the order in which Java does.
fn credentials(single: SingleAccount, properties: &Properties) -> Result<Credentials> {
    let property = |key: &str| properties.get(key).map(str::to_owned);
    if let Some(token) = single.sas_token {
        return Ok(Credentials::Sas(token));
    }
    if let Some(key) = single.shared_key {
        return Ok(Credentials::SharedKey(key));
    }
    if let Some(token) = property("adls.token") {
        return Ok(Credentials::Bearer(token));
    }
    if properties.is("adls.anon", "true") {
        return Ok(Credentials::Anonymous);
    }

    let principal = ["adls.tenant-id", "adls.client-id", "adls.client-secret"];
    match principal.map(property) {
        [Some(tenant), Some(id), Some(secret)] => {
            Ok(Credentials::ClientSecret { tenant, id, secret })
        }
        [None, None, None] => Ok(Credentials::OfEnvironment),
        _ => Err(invalid(
            "give all of adls.tenant-id, adls.client-id and adls.client-secret, or none",
        )),
    }
}

/// The value of a property whose key ends in an account's name, or in any host of that account.
fn property_for<'a>(account: &str, prefix: &'a str, properties: &'a Properties) -> Option<&'a str> {
    let is_of_account = |host: &str| host.split('.').next() == Some(account);
    let values = properties
        .under(prefix)
        .filter(|(host, _)| is_of_account(host));
    values
        .map(|(_, value)| value.trim())
        .filter(|value| !value.is_empty())
        .last()
}

/// The endpoint of an account for which the settings name none.
fn default_endpoint(
    account: &str,
    location: &ObjectLocation<'_>,
    properties: &Properties,
) -> Result<String> {
    // As in PyArrow, this is a domain if it starts with a dot, and else the host of all accounts.
    match properties.get("adls.blob-storage-authority") {
        Some(domain) if domain.starts_with('.') => {
            return Ok(with_scheme(&format!("{account}{domain}"), properties));
        }
        Some(host) => return Ok(with_scheme(&format!("{host}/{account}"), properties)),
        None => {}
    }

    let host = match location.host {
        Some(host) if host.contains('.') => host.to_lowercase(),
        _ => format!("{account}.blob.core.windows.net"),
    };
    if !is_azures(&host) {
        return Err(invalid(format!(
            "{host} is not one of Azure's hosts: name its URL in adls.connection-string.{account}"
        )));
    }
    Ok(blob_endpoint(&format!("https://{host}")))
}

fn with_scheme(host: &str, properties: &Properties) -> String {
    if host.contains("://") {
        return host.to_owned();
    }
    let scheme = properties.get("adls.blob-storage-scheme");
    format!("{}://{host}", scheme.unwrap_or("https"))
}

/// An account has one host for the Data Lake API, and one for the Blob API.
fn blob_endpoint(endpoint: &str) -> String {
    endpoint.replacen(".dfs.", ".blob.", 1)
}

fn is_azures(host: &str) -> bool {
    AZURE_DOMAINS.iter().any(|domain| host.ends_with(domain))
}

/// The account that an endpoint is for: the start of one of Azure's hosts, or else its path.
fn account_in(endpoint: &str) -> Option<String> {
    let uri: http::Uri = endpoint.parse().ok()?;
    let host = uri.host()?.to_lowercase();
    let name = if is_azures(&host) {
        host.split('.').next()?
    } else {
        uri.path().trim_matches('/')
    };
    (!name.is_empty() && !name.contains('/')).then(|| name.to_owned())
}

/// The parts of `AccountName=lake;AccountKey=...`, by their names in lower case.
fn parts_of_connection_string(text: &str) -> Result<HashMap<String, String>> {
    let pairs = text.split(';').filter_map(|part| part.split_once('='));
    let pairs = pairs.map(|(name, value)| (name.trim().to_lowercase(), value.trim().to_owned()));
    let parts: HashMap<_, _> = pairs.collect();
    if !parts.contains_key("accountname") && !parts.contains_key("blobendpoint") {
        return Err(invalid(
            "adls.connection-string, or AZURE_STORAGE_CONNECTION_STRING, must have AccountName=... \
             or BlobEndpoint=...; a URL goes in adls.connection-string.<account>",
        ));
    }
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use super::*;

    const IN_LAKE: &str = "abfss://c@lake.dfs.core.windows.net/f";
    const LAKE: &str = "https://lake.blob.core.windows.net";

    fn find(location: &str, pairs: &[(&str, &str)]) -> Result<(String, Credentials)> {
        let location = ObjectLocation::parse(location).unwrap();
        let properties = Properties::from_iter(pairs.iter().copied());
        let account = Account::of(&location, &properties, &|_| None)?;
        Ok((account.endpoint, account.credentials))
    }

    #[test]
    fn a_token_is_found_under_each_of_its_spellings_and_wins_over_a_key() {
        for key in [
            "adls.sas-token",
            "adls.sas-token.lake",
            "adls.sas-token.lake.dfs.core.windows.net",
        ] {
            let pairs = [(key, "sig=1"), ("adls.account-key", "a2V5")];

            let found = find("wasbs://c@lake.blob.core.windows.net/f", &pairs).unwrap();

            assert_eq!(found, (LAKE.into(), Credentials::Sas("sig=1".into())));
        }
    }

    #[test]
    fn another_accounts_credentials_are_not_sent() {
        let pairs = [
            ("adls.account-name", "pond"),
            ("adls.sas-token", "sig=1"),
            ("adls.sas-token.lake2.dfs.core.windows.net", "sig=2"),
        ];

        let found = find(IN_LAKE, &pairs).unwrap();

        assert_eq!(found, (LAKE.into(), Credentials::OfEnvironment));
    }

    #[test]
    fn another_accounts_endpoint_is_not_taken_for_this_ones() {
        for pair in [
            ("adls.account-host", "pond.blob.core.windows.net"),
            (
                "adls.connection-string",
                "BlobEndpoint=http://127.0.0.1:1/pond",
            ),
            (
                "adls.connection-string",
                "AccountName=pond;BlobEndpoint=http://h",
            ),
        ] {
            let error = find(IN_LAKE, &[pair]).unwrap_err();

            assert!(error.to_string().contains("that of pond"), "{error}");
        }
    }

    #[test]
    fn a_location_cannot_choose_a_host_outside_azure() {
        let location = "abfss://c@lake.dfs.core.windows.net.example.com/f";

        assert!(find(location, &[("adls.token", "secret")]).is_err());
    }

    #[test]
    fn both_kinds_of_connection_string_give_an_endpoint_and_credentials() {
        let pyicebergs = "AccountName=lake;AccountKey=a2V5==;BlobEndpoint=http://h:1/lake/;";
        let javas = "https://lake.dfs.core.windows.net?sig=1";

        assert_eq!(
            find("abfs://c/f", &[("adls.connection-string", pyicebergs)]).unwrap(),
            (
                "http://h:1/lake".into(),
                Credentials::SharedKey("a2V5==".into())
            )
        );
        assert_eq!(
            find(IN_LAKE, &[("adls.connection-string.lake", javas)]).unwrap(),
            (LAKE.into(), Credentials::Sas("sig=1".into()))
        );
    }
}
