"""Tests the conversion of equality deletes to position deletes and deletion vectors."""
