package mcpapi_test

import "testing"

func TestExecuteDetectsSkills(t *testing.T) {
	a := connect(t, newHost(t, "env: {GREETING: hello}\nskills: {demo: {env: {GREETING: hi}}}"))
	const command = `cd /mnt/skills/public/demo && bash scripts/bash.sh 'echo $GREETING from $PWD'`
	a.want("execute", args{"command": command}, false, `hi from /mnt/skills/public/demo`)
	a.want("execute", args{"command": command}, false, `"skill":"demo","script":"scripts/bash.sh"`)
	a.want("execute", args{"command": command, "detect_skill": false}, true, "[commands_disabled]")
	a.want("execute", args{"command": command + " | cat"}, true, "The command has a pipe")
	a.want("execute", args{"skill": "demo", "script": "bash", "args": []string{"pwd"}, "cwd": "/tmp"}, false, `"stdout":"/tmp\n"`)
}
