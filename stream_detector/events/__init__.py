"""Events in columns, the roles of their fields, and their decoding.

    JSON: records, shape   \\
    CSV: layout, delimited  > Rows -> assembly (numbers, times, text) -> Batch
    tables                 /    |          ^
                             sample -> inference or stored, then spelling -> Roles

`decoding.Decoder` joins the steps.
"""
