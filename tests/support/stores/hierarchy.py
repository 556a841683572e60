"""Listings as an Azure account with a hierarchical namespace (ADLS Gen2) gives them.

Azurite has only a flat namespace, so this lists all of its blobs and rearranges them. Each folder
becomes an entry of its own, a slash sorts before every other character, and `startFrom` is heeded.
"""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tests.support.aws.proxy import Fault, Forward, Reply, Request
from tests.support.stores.azure import Azurite
from tests.support.stores.emulator import query_of

MAX_PAGE_ENTRIES = 5000


def hierarchical_listing(store: Azurite, page_entries: int = MAX_PAGE_ENTRIES) -> Fault:
    """A fault for `ListObjects`. Its entries are years old."""

    def fault(request: Request, _forward: Forward) -> Reply:
        query = query_of(request)
        assert "delimiter" not in query, "only recursive listings are modelled"
        container = request.target.partition("?")[0].split("/")[2]
        entries = _entries(store, container, query.get("prefix", ""))

        first = bytes.fromhex(query.get("marker", "")).decode() or query.get("startFrom", "")
        names = sorted((name for name in entries if _order(name) >= _order(first)), key=_order)
        length = min(page_entries, int(query.get("maxresults", MAX_PAGE_ENTRIES)))

        page = Element("EnumerationResults")
        SubElement(page, "Blobs").extend([entries[name] for name in names[:length]])
        marker = SubElement(page, "NextMarker")
        if len(names) > length:
            marker.text = names[length].encode().hex()
        body = store.backdate(ElementTree.tostring(page, encoding="utf-8"))
        return Reply(200, {"Content-Type": "application/xml"}, body)

    return fault


def _order(name: str) -> list[str]:
    return name.split("/")


def _entries(store: Azurite, container: str, prefix: str) -> dict[str, Element]:
    listing = store.administer("GET", container, restype="container", comp="list", prefix=prefix)
    entries = {}
    for blob in ElementTree.fromstring(listing).iter("Blob"):
        name = blob.findtext("Name", "")
        properties = blob.find("Properties")
        assert properties is not None
        SubElement(properties, "ResourceType").text = "file"
        entries[name] = blob

        folder = name.rpartition("/")[0]
        while folder and folder.startswith(prefix):
            entries[folder] = _folder(folder)
            folder = folder.rpartition("/")[0]
    return entries


def _folder(name: str) -> Element:
    entry = Element("Blob")
    SubElement(entry, "Name").text = name
    properties = SubElement(entry, "Properties")
    fields = {
        "Last-Modified": "Wed, 01 Jan 2020 00:00:00 GMT",
        "Etag": "0x1",
        "ResourceType": "directory",
        "Content-Length": "0",
        "Content-Type": "application/octet-stream",
        "BlobType": "BlockBlob",
    }
    for field, text in fields.items():
        SubElement(properties, field).text = text
    return entry
