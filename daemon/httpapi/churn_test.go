package httpapi_test

import (
	"os"
	"sync"
	"testing"
	"time"

	"skilld/client"
)

func TestSkillsChangedByHandFailNoOtherRun(t *testing.T) {
	r := newRig(t, "version: 1\n", "spare/SKILL.md", skillFile("moved"))
	var clients sync.WaitGroup
	for range 4 {
		clients.Go(func() {
			for range 40 {
				if result, err := r.Execute(t.Context(), client.Request{Skill: "alpha", Script: "bash"}); err != nil || result.Status != client.StatusOK {
					t.Errorf("got %+v, %v", result, err)
				}
			}
		})
	}
	done := make(chan struct{})
	go func() { clients.Wait(); close(done) }()
	steps := []func(){
		func() { r.Write("skills/custom/made/SKILL.md", skillFile("made")) },
		func() { r.check(os.RemoveAll(r.Dir + "/skills/custom/made")) },
		func() { r.check(os.Rename(r.Dir+"/spare", r.Dir+"/skills/custom/moved")) },
		func() { r.check(os.Rename(r.Dir+"/skills/custom/moved", r.Dir+"/spare")) },
	}
	for i := 0; ; i++ {
		select {
		case <-done:
			return
		case <-time.After(5 * time.Millisecond):
			steps[i%len(steps)]()
		}
	}
}
