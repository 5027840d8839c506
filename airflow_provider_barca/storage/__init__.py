"""Bytes under keys: in a folder, on S3, or under any registered scheme."""
