"""Fitted parameters: their store, their lazy dataset and inference for new documents."""
