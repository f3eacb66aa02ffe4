"""Where runs come from. Nothing outside this package knows a status word, URL or file format."""
