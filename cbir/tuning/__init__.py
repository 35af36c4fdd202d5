"""How good an index is, and what each byte buys: metrics, the sweep, and tuning."""
