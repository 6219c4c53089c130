"""FastConformer with a CTC, RNN-T or TDT head, trained from scratch."""
