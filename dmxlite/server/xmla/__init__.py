"""XML for Analysis over HTTP, as Microsoft's ADOMD.NET client uses it."""
