"""YAML files in, typed settings out, with errors that point at the line."""
