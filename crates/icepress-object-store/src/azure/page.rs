//! Reads the answer to List Blobs.

use chrono::DateTime;
use icepress::Listed;
use percent_encoding::percent_decode_str;
use serde::Deserialize;

use crate::failure::Failure;
use crate::service::Page;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    blobs: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: Name,
    properties: BlobProperties,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Deserialize)]
struct Name {
    /// Whether the name has percent escapes, because XML cannot hold one of its characters.
    #[serde(default, rename = "@Encoded")]
    is_encoded: bool,
    #[serde(rename = "$text")]
    text: String,
}

#[derive(Deserialize)]
struct BlobProperties {
    #[serde(rename = "Last-Modified")]
    last_modified: String,
    #[serde(rename = "Content-Length")]
    size: u64,
    /// `file` or `directory`. Only an account with a hierarchical namespace gives it.
    #[serde(rename = "ResourceType")]
    resource_type: Option<String>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    /// Hadoop's drivers and others mark a folder with an empty blob that has this.
    #[serde(alias = "Hdi_isfolder")]
    hdi_isfolder: Option<String>,
}

/// The files in an answer. Its folders are left out.
pub(super) fn read(answer: &str) -> Result<Page, Failure> {
    let listing: EnumerationResults = quick_xml::de::from_str(answer)
        .map_err(|error| Failure::Unexpected(format!("the answer is no listing: {error}")))?;

    let mut page = Page {
        objects: Vec::new(),
        is_hierarchical: false,
        next_token: listing.next_marker.filter(|marker| !marker.is_empty()),
    };
    for blob in listing.blobs.blobs {
        page.is_hierarchical |= blob.properties.resource_type.is_some();
        if blob.is_folder() {
            continue;
        }
        let modified = DateTime::parse_from_rfc2822(&blob.properties.last_modified).ok();
        let modified_ms = modified.map(|time| time.timestamp_millis());
        let key = blob.name.decoded()?;
        page.objects
            .push(Listed::new(key, blob.properties.size, modified_ms));
    }
    Ok(page)
}

impl Blob {
    fn is_folder(&self) -> bool {
        let is_marked = self.metadata.hdi_isfolder.as_deref() == Some("true");
        self.properties.resource_type.as_deref() == Some("directory")
            || (is_marked && self.properties.size == 0)
    }
}

impl Name {
    fn decoded(self) -> Result<String, Failure> {
        if !self.is_encoded {
            return Ok(self.text);
        }
        match percent_decode_str(&self.text).decode_utf8() {
            Ok(name) => Ok(name.into_owned()),
            Err(_) => Err(Failure::Unexpected(format!(
                "the name {} is not UTF-8",
                self.text
            ))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blob(name: &str, properties: &str, metadata: &str) -> String {
        format!(
            "<Blob>{name}<Properties><Last-Modified>Thu, 01 Jan 1970 00:00:02 GMT</Last-Modified>\
             <Content-Length>0</Content-Length>{properties}</Properties>{metadata}</Blob>"
        )
    }

    fn page_of(blobs: &[String]) -> Page {
        let blobs = blobs.concat();
        read(&format!(
            "\u{feff}<?xml version=\"1.0\"?><R><Blobs>{blobs}</Blobs><NextMarker /></R>"
        ))
        .unwrap()
    }

    #[test]
    fn every_name_is_listed_just_as_it_is() {
        let page = page_of(&[
            blob("<Name> a//b%20 </Name>", "", "<Metadata />"),
            blob("<Name Encoded=\"true\">a%EF%BF%BF%25</Name>", "", ""),
        ]);

        let names = Vec::from_iter(page.objects.iter().map(|it| it.name.as_str()));
        assert_eq!(names, [" a//b%20 ", "a\u{ffff}%"]);
        assert_eq!(page.objects[0].modified_ms, Some(2000));
        assert!(!page.is_hierarchical && page.next_token.is_none());
    }

    #[test]
    fn folders_are_left_out() {
        let marker = "<Metadata><x>1</x><hdi_isfolder>true</hdi_isfolder></Metadata>";
        let page = page_of(&[
            blob(
                "<Name>a</Name>",
                "<ResourceType>directory</ResourceType>",
                "",
            ),
            blob("<Name>b</Name>", "", marker),
        ]);

        assert!(page.objects.is_empty() && page.is_hierarchical);
    }

    #[test]
    fn other_xml_is_no_listing() {
        assert!(read("<html><p>Sign in</p></html>").is_err());
        assert!(page_of(&[]).objects.is_empty());
    }
}
