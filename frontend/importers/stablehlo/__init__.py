"""StableHLO: `syntax` reads the text, `rules` maps each op to array code, `load` joins them."""
