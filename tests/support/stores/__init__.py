"""Emulators of Google Cloud Storage and Azure's blob storage, and tables on them."""
