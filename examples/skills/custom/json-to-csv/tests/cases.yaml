cases:
  - name: flattens nested fields
    script: convert.mjs
    args: [/mnt/user-data/uploads/people.json]
    files:
      /mnt/user-data/uploads/people.json: |
        [{"name": "Ada", "address": {"city": "London"}}, {"name": "Lin, Mei"}]
    expect:
      stdout_contains: wrote 2 rows and 2 columns
      files:
        /mnt/user-data/outputs/people.csv: |
          name,address.city
          Ada,London
          "Lin, Mei",

  - name: disarms a formula
    script: convert.mjs
    args: [--lines]
    stdin: '{"note": "=1+1"}'
    expect:
      files:
        /mnt/user-data/outputs/table.csv: {contains: "'=1+1"}

  - name: writes nothing when digits would be lost
    script: convert.mjs
    stdin: '{"id": 12345678901234567890}'
    expect:
      exit_code: 1
      stderr_contains: would lose digits
      files:
        /mnt/user-data/outputs/table.csv: {exists: false}
