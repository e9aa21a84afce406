package diagnose

// sessionHints tell what a caller who counts on a session would not expect.
func (e *ending) sessionHints() (hints []string) {
	add := func(applies bool, hint string) {
		if applies {
			hints = append(hints, hint)
		}
	}
	add(e.SessionEnded != "", "The session has ended, with all its processes and variables: "+e.SessionEnded+".")
	add(e.Detached, "A process goes on in the background. What it prints from now on is dropped; start it with `>FILE 2>&1` to keep that.")
	add(e.StateTooLarge, "The exported variables are too large to be kept, so the next command has those from before this one.")
	apart := e.spec.Request.Session != "" && !e.InSession && (e.Outcome.LeftRunning != "" || loopbackRefused().Match(e.Stderr))
	secret := len(e.spec.Secrets.Env) > 0
	add(apart && secret, "This ran apart from the session, on its files, since a secret enters no session.")
	add(apart && !secret,
		"This ran apart from the session, on its files, since its grants, image or packages differ. To share its processes and ports, open a session with this skill.")
	return hints
}
