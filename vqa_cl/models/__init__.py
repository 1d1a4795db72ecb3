"""Networks. Each is one module, with its own settings; `registry` finds them."""
