"""Sees the calls that tests make to fake models and mocked SDKs, which never reach HTTP."""
