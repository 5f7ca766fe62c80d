"""Benchmarking, distillation and fine-tuning: the only code that sees true laws."""
