"""From screened utterances to each step's padded batches."""
