"""One module for each kind of result, named by the result's `view`.

A view has `document(result, style) -> Document` for the terminal, Markdown and HTML. It may add
`data(result) -> dict` where the JSON is not simply the result's fields, and `rows(result)`, header first, for CSV.
"""
