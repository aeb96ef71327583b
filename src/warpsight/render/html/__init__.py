"""Any result as one HTML file that needs no network.

`pages` lay a result out from `parts`, as trees of `widgets` with every number worked out and worded. The scripts in
`assets` only draw, sort and filter them.
"""

from warpsight.render.html.shell import to_notebook, to_page

__all__ = ["to_notebook", "to_page"]
