cases:
  - name: counts lines that differ only in numbers
    script: digest.sh
    stdin: &log |
      2025-03-01T10:00:01Z served request 17
      2025-03-01T10:00:02Z error: disk 2 is full
      2025-03-01T10:00:03Z served request 18
    expect:
      stdout_contains:
        - 2 <time> served request <n>
        - "1 <time> error: disk <n> is full"

  - name: keeps only errors
    script: digest.sh
    args: [-e, app.log]
    files: {app.log: *log}
    expect:
      stdout: "      1 <time> error: disk <n> is full\n"

  - name: refuses a count of zero
    script: digest.sh
    args: [-n, 0]
    expect: {exit_code: 2, stderr_contains: usage}
