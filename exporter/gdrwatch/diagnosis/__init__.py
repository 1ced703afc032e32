"""Pure judgement: facts, history and a time in, findings out."""
