"""Backbones: tokenized sentences in, word vectors out."""
