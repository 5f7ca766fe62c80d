"""How much the data favour a form: a dataset, an objective and a prior, joined by the judge."""
