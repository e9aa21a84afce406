package wire

import (
	"reflect"
	"syscall"
	"testing"
)

func TestMessagesComeBackWholeOrNotAtAll(t *testing.T) {
	for _, sent := range []Message{
		&Request{},
		&Request{Kill: 7, Dial: 8080, Commands: []Command{{[]string{"/bin/sh"}, []string{"sh", "", "\xff\x00"}}}, Env: []string{"A=b"}, Dir: "/", MergeStderr: true, Startup: "x"},
		&Reply{PID: 3, Missing: true, BadDir: syscall.ENOENT, Errno: syscall.EIO, Status: 9, CPU: 1 << 40, PeakMemory: 5, State: "s", Detached: true, AloneAfter: 2},
	} {
		blank := func() Message { return reflect.New(reflect.TypeOf(sent).Elem()).Interface().(Message) }
		content, got := Encode(sent)[HeaderSize:], blank()
		if !Decode(content, got) || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %+v, and got %+v", sent, got)
		}
		for size := range content {
			if Decode(content[:size], blank()) {
				t.Errorf("the first %d bytes of %+v passed for a message", size, sent)
			}
			// A command can take the agent's place, so no length may be believed.
			spoiled := append([]byte(nil), content...)
			spoiled[size] = 0xff
			Decode(spoiled, blank())
		}
	}
}
