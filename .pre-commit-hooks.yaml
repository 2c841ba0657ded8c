- id: skipctl-lint
  name: skipctl lint
  description: Check the database of known issues.
  entry: skipctl lint
  language: python
  files: (^|/)skiplists/
  pass_filenames: false
