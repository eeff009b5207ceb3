"""Making model files. Needs the `train` extra; estimating never imports it."""
