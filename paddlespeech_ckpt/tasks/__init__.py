"""`Task`, and what the models of one kind share: screening, scores and previews."""
