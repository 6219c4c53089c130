"""Every rule of resuming: from where, with which keys and data, and on which batches."""
