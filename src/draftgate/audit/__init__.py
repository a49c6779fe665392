"""The sealed log.

- **Formats,** which need no database: `merkle`, `checkpoints` and those that are `kept`, `leaves`,
  `exports`, `receipts` and their `bundles`. `formats` names their versions.
- **Checking offline:** `verifying` a log gives `reports`. A receipt gives `answers`, which
  `verdicts` puts in words, and its passkey `assertions` are verified again. `files` opens them, and
  `lines` reads them.
- **Writing the log:** `sealing` grows the `tree`, and `policies` keeps each version's text.
- **From the database,** by `reading`: `exporting`, `spreadsheets`, `issuing` a receipt, `bundling`,
  and `inspecting`, which also compares the stored `records` and people's `standing` with the log.
- **For readers:** `events`, their `feed`, and the `tally` behind `insight`.
"""
