"""The live page. It parses requests and presents what the core answers."""
