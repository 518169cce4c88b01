"""The forecasts: features built from a traffic snapshot, and the models that predict from them."""
