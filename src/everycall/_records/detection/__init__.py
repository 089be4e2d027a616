"""Finds where the secrets in a text are. `redaction` decides what becomes of them.

`scanning` takes a text one window at a time, and `escapes` decodes each window. `keywords` then looks for
telling words in it, and hands each hit to the rule for that word: `shapes`, `assignments` or `private_keys`.
`learnt` finds the credentials that requests have carried.

`_records/screening.py` spares most texts all of this. It relies on `dead_ends` and on the rules' `REACH`.

Two things hold throughout. No single call into C works on more than about 128 KiB, so that other threads get
the GIL. No rule reads more than a bounded stretch that it does not then claim, so that time is linear.
"""
