"""The forecast context, and the features that several forecasts share."""
