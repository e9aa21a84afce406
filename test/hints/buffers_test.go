package hints

import "skilld/client"

const buffered = " Python buffers stdout, so the last of what it printed may be missing; …"

func timesOut(command, more string) row {
	return fails(command, "… and can ask for up to 2m0s."+more).limited(client.Limits{Timeout: "100ms"}, client.StatusTimeout)
}

// bufferRows cover the output that a kill takes along.
var bufferRows = []row{
	timesOut(`python3 -c 'import time; print(1); time.sleep(60)'`, buffered),
	timesOut(`echo 'while 1: pass' >a.py; python a.py`, buffered),
	fails(`python3 -c 'print(1); hog = b"x" * (1 << 29)'`, "The run was ended at its memory limit of 64MiB. …"+buffered).
		limited(client.Limits{Memory: "64MiB"}, client.StatusOutOfMemory),
	timesOut(`python3 -c 'import time; print(1, flush=True); time.sleep(60)'`, ""),
	timesOut(`python3 -uc 'import time; print(1); time.sleep(60)'`, ""),
	timesOut(`python3 -c 'import time; time.sleep(60)'`, ""),
	timesOut(`touch a.py; sleep 60`, ""),
	fails(`python3 -c 'print(1); 1 / 0'`, none),
}

func init() { table["buffered output"] = bufferRows }
