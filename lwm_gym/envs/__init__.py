"""The Gymnasium faces of one batched dynamics."""
