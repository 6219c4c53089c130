"""`data segment`: from long recordings, with or without their text, to a manifest."""
