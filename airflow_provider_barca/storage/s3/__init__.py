"""`ObjectStore` on S3, through obstore."""
