"""Recordings saved as text or in a workbook: exports, serial logs and lists of numbers.

`spelling` and `unpack` give plain rows, `layout` finds their form, `header` reads what stands above them,
`table` has pandas parse them, and `reader` hands them to `recordings.rows`.
"""
