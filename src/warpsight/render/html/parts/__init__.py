"""The pieces that pages share: a verdict, charts, source, a timeline, tables of metrics."""
