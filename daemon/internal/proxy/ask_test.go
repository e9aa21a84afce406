package proxy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestAskComesBeforeTheLookupAndKeepsTheGuards(t *testing.T) {
	var questions []string
	ask := func(_ context.Context, target string) error {
		if questions = append(questions, target); target == "no.test:80" {
			return errors.New("an approver denied it")
		}
		return nil
	}
	names := map[string]string{"granted.test": public, "yes.test": public, "no.test": public, "inner.test": "10.0.0.1"}
	w := newFixture(t, Options{Ask: ask}, names, "granted.test")
	for _, c := range [][2]string{
		{"granted.test", "200 OK"}, {"YES.test", "200 OK"}, {"no.test", "network.ask: an approver denied it"},
		{"inner.test", "private address"}, {"10.0.0.1", "private address"},
	} {
		w.want(w.send("GET http://"+c[0]+"/", ""), c[1])
	}
	w.Close()
	if !slices.Equal(questions, []string{"yes.test:80", "no.test:80", "inner.test:80"}) || slices.Contains(w.asked, "no.test") || len(w.dialed) != 2 {
		t.Errorf("asked for %v, looked up %v, dialed %v", questions, w.asked, w.dialed)
	}
}

func TestWaitingConnectionsLeaveRoomForGrantedOnes(t *testing.T) {
	ended := make(chan struct{}, 8)
	ask := func(ctx context.Context, _ string) error {
		<-ctx.Done()
		ended <- struct{}{}
		return ctx.Err()
	}
	w := newFixture(t, Options{Ask: ask, Connections: 4}, map[string]string{"granted.test": public}, "granted.test")
	const connect = "CONNECT asked.test:443 HTTP/1.1\r\nHost: asked.test\r\n\r\n"
	w.open(connect).Close()
	<-ended
	for range 6 {
		w.open(connect)
	}
	w.want(w.send("GET http://granted.test/", ""), "200 OK")
	denials := fmt.Sprint(w.Close().Denials)
	w.want(denials, "the client hung up")
	w.want(denials, "this was the oldest")
}
