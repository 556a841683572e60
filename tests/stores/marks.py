"""Marks for a test that concerns only one of the stores."""

import pytest

on_gcs = pytest.mark.parametrize("store", ["gcs"], indirect=True)
on_azure = pytest.mark.parametrize("store", ["azure"], indirect=True)
