"""Recordings saved as text: CSV exports, serial logs and lists of numbers.

`unpack` turns lists into rows, `layout` finds the rows' form and `header` reads what stands above them.
`table` has pandas parse the rows, `arrangement` makes each row one sample, `columns` gives each column
its role, `timing` puts the rows on an even grid, `spool` holds them, and `reader` joins the steps.
"""
