"""The route choice forecast, and the route alternatives that it gives to the other forecasts."""
