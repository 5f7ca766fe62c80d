"""What the proposers are built from: views, libraries, subset search, edits and shortening."""
