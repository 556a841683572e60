"""Tests tables and state folders in Google Cloud Storage and Azure, on emulators of both."""
