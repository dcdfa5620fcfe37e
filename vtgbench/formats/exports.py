"""Where an export of features describes itself."""

MANIFEST = "vtgbench.json"  # in a folder: JSON with `format`, `backbone`, `digest` and `row_seconds`
ATTRIBUTE = "vtgbench"  # the same JSON, on an HDF5 file
# The start and end of each row, [n, 2], where `row_seconds` does not give them: an attribute of the video's array in
# an HDF5 file, or ID.npy in a subfolder of this name.
SPANS = "vtgbench.spans"
