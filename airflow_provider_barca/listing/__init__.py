"""
Waiting for files, in a local folder or under a URL.

A `Pattern` says which files are meant. A `Listing` knows what is in a folder and what changed. A `Watch` follows
which of a pattern's files are complete. `shared.following` feeds every watch on a folder from one listing.
"""
