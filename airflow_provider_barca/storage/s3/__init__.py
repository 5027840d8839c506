"""`Objects` on S3, through obstore."""
