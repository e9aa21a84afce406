cases:
  - name: summarizes a file
    script: summarize.py
    args: [orders.csv]
    files:
      orders.csv: {from: tests/orders.csv}
    expect:
      stdout: |
        4 rows, 3 columns

        column  type     missing  distinct  summary
        city    text     0        3         Oslo (2); Lima (1); Pune (1)
        units   integer  1        3         min 2; max 10; mean 5; median 3
        day     date     0        4         min 2025-01-02; max 2025-02-11

  - name: finds the delimiter on stdin
    script: summarize.py
    args: [--json]
    stdin: "a;b\r\n1;x\r\n2;y\r\n"
    expect:
      stdout_contains: ['"rows": 2', '"name": "b"', '"mean": 1.5']

  - name: names a row that is too long
    script: summarize.py
    stdin: |
      a,b
      1,2,3
    expect:
      exit_code: 1
      stderr_contains: line 2 has 3 cells
