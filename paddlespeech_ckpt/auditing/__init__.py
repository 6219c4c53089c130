"""`data audit`: finds the rows of a source whose text is not what their audio says."""
