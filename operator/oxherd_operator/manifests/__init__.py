"""Pure builders: from a resource to the objects that it should own."""
