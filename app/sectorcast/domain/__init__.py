"""The data model: flights, airspace, regulations, weather and reference data, with their validation."""
