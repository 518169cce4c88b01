"""Weather radar: rasterisation, nowcasting and storm exposure."""
