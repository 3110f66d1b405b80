"""Plumbing that both stores share: locations, checked arrays and numbered manifests."""
