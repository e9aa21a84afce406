package inject

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func stars(text string) string { return strings.Repeat("*", len(text)) }

func testEchoes() *echoes { return echoesOf([]Secret{{Value: value, Placeholder: placeholder}}) }

func TestEchoesInHeadersAndTrailers(t *testing.T) {
	inBothVersions(t, func(t *testing.T, http2 bool) {
		const word = "Only-Letters-And-Dashes"
		f := newFixture(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Link", "<?key="+url.QueryEscape(value)+">")
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Set("X-"+word, "name")
			w.Header().Set("Trailer", "Announced")
			fmt.Fprint(w, value)
			w.Header().Set("Announced", value)
			w.Header().Set(http.TrailerPrefix+"Late", value)
		}, func(s *setup) { s.secrets = append(s.secrets, Secret{Value: word, Placeholder: NewPlaceholder(word)}) })
		early, r := make(chan string, 1), request(api)
		response := f.do(f.client(http2), r.WithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(_ int, header textproto.MIMEHeader) error { early <- header.Get("Link"); return nil },
		})))
		link := "<?key=" + placeholder + ">"
		f.want([]string{<-early, response.Header.Get("Link"), response.Header.Get("X-" + word), response.text}, []string{link, link, "", placeholder})
		f.want(response.Trailer, http.Header{"Announced": {placeholder}, "Late": {placeholder}})
	})
}

func TestEchoesInOtherSpellings(t *testing.T) {
	spellings := []string{url.QueryEscape(value), strings.ReplaceAll(value, "/", `\/`), strings.ToLower(value), base64.URLEncoding.EncodeToString([]byte(value))}
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Header.Get("Authorization"), spellings)
	})
	r := request(api)
	r.SetBasicAuth(placeholder, "x")
	response := f.do(f.client(false), r)
	for i, spelling := range spellings {
		spellings[i] = stars(spelling)
	}
	f.want(response.text, fmt.Sprintln(r.Header.Get("Authorization"), spellings))
	f.want(response.ContentLength, len(response.text))
}

func TestCompressedEchoes(t *testing.T) {
	encoders := map[string]func(io.Writer) io.WriteCloser{
		"gzip":    func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) },
		"deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
	}
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		encoding, out := r.Header.Get("X-Encoding"), io.Writer(w)
		if w.Header().Set("Content-Encoding", encoding); encoders[encoding] != nil {
			encoder := encoders[encoding](w)
			defer encoder.Close()
			out = encoder
		}
		fmt.Fprint(out, r.Header.Get("Accept-Encoding"), " ", value)
	})
	for encoding := range encoders {
		response := f.do(f.client(true), request(api, "X-Encoding", encoding, "Accept-Encoding", "br, gzip"))
		f.want(response.text+response.Header.Get("Content-Encoding"), "identity "+placeholder)
	}
	for _, encoding := range []string{"br", "zstd", "gzip, gzip", "x-gzip"} {
		f.want(f.do(f.client(true), request(api, "X-Encoding", encoding)).StatusCode, 502)
	}
	f.wantNote(f.proxy.Close().Failures, "cannot be searched for the secret")
}

func TestSplitEchoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		pieces := []string{value, value[:7], value[7:], "\n", " ", "x", url.QueryEscape(value), strings.Repeat("y", 200)}
		for round := range 500 {
			var text []byte
			for range random.IntN(12) {
				text = append(text, pieces[random.IntN(len(pieces))]...)
			}
			recorder, pauses := httptest.NewRecorder(), round%2 == 1
			w := newResponse(recorder, testEchoes())
			w.WriteHeader(http.StatusOK)
			for chunk := range slices.Chunk(text, 1+random.IntN(40)) {
				if must(w.Write(chunk)); pauses {
					time.Sleep(2 * pause)
				}
			}
			w.finish()
			w.stop()
			got, want := recorder.Body.String(), strings.NewReplacer(value, placeholder, pieces[6], stars(pieces[6])).Replace(string(text))
			if pauses { // an echo's first two bytes may have gone on
				got, want = strings.NewReplacer("s", "*", "k", "*").Replace(got), strings.NewReplacer("s", "*", "k", "*").Replace(want)
			}
			if got != want {
				t.Fatalf("%q gave %q, want %q", text, got, want)
			}
		}
	})
}

func TestWhatIsHeldBackTellsNothingOfTheValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := func(chunk string, wait time.Duration, header ...string) int {
			recorder := httptest.NewRecorder()
			recorder.Header()["Content-Length"] = header
			w := newResponse(recorder, testEchoes())
			defer w.stop()
			w.WriteHeader(http.StatusOK)
			must(w.Write([]byte(chunk)))
			time.Sleep(wait)
			synctest.Wait()
			return recorder.Body.Len()
		}
		right, wrong := "a "+value[:10], "a "+value[:9]+"Z"
		if sent(right, pause/2) != sent(wrong, pause/2) || sent(right, time.Hour, "99") != sent(wrong, time.Hour, "99") {
			t.Error("a right guess is held back otherwise than a wrong one")
		}
		if event := "data: " + value[:10] + "\n\n"; sent(event, 0) != len(event) {
			t.Error("an event was held back")
		}
	})
}

func TestRanges(t *testing.T) {
	pad := strings.Repeat("-", 90)
	stored, want := value+pad+value+pad+value, placeholder+pad+placeholder+pad+placeholder
	serve := func(content string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if other := r.Header.Get("X-Range"); other != "" {
				r.Header.Set("Range", other)
			}
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(content))
		}
	}
	f := newFixture(t, serve(stored))
	client := f.client(false)
	for at := 0; at < len(stored)+80; at += 7 {
		for _, asked := range []string{fmt.Sprintf("bytes=%d-%d", at, at+6), fmt.Sprintf("bytes=%d-", at), fmt.Sprintf("bytes=-%d", at+1)} {
			direct := httptest.NewRecorder()
			serve(want)(direct, request(api, "Range", asked))
			got := f.do(client, request(api, "Range", asked))
			f.want([]any{asked, got.StatusCode, got.Header["Content-Range"]}, []any{asked, direct.Code, direct.Header()["Content-Range"]})
			if direct.Code == http.StatusPartialContent {
				f.want(got.text, direct.Body)
			}
		}
	}
	f.want(f.do(client, request(api, "Range", "bytes=0-5,6-40")).text, want)
	f.want(f.do(client, request(api, "X-Range", "bytes=0-9")).StatusCode, 502)
	f.want(f.do(client, request(api, "Range", "bytes=0-9", "X-Range", "bytes=0-9")).StatusCode, 502)
	f.want(f.do(client, request(api, "Range", "bytes=125-", "X-Range", "bytes=125-")).StatusCode, 502)
}

func frame(first byte, payload string) []byte {
	return append(webSocketHeader(first, int64(len(payload))), payload...)
}

func TestWebSocket(t *testing.T) {
	const text, ping, closing = 0x1, 0x9, 0x8
	long := strings.Repeat("x", 32<<10-5)
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 %s\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Protocol: %[1]s\r\n\r\n", r.Header.Get("Sec-Websocket-Protocol"))
		must(conn.Write(frame(finalBit|text, fmt.Sprint(r.Header.Get("Sec-Websocket-Protocol") == value, r.Header["Sec-Websocket-Extensions"], value[:5]))))
		must(conn.Write(slices.Concat(
			frame(finalBit|text, must(buffered.ReadString('\n'))), frame(finalBit|text, long+value+long+long),
			frame(text, "é "+value[:4]), frame(finalBit|ping, value), frame(0, value[4:20]), frame(0, ""), frame(finalBit, value[20:]),
			frame(text, value), frame(finalBit, ""), frame(finalBit|closing, "\x03\xe8"+value), frame(finalBit|0x40|text, "compressed"),
		)))
	})
	conn := tls.Client(f.tunnel("api.example.com:443"), &tls.Config{ServerName: "api.example.com", RootCAs: f.trusted})
	r := request(api, "Connection", "Upgrade", "Upgrade", "websocket", "Sec-Websocket-Protocol", placeholder, "Sec-Websocket-Extensions", "permessage-deflate")
	if err := r.Write(conn); err != nil {
		t.Fatal(err)
	}
	from := bufio.NewReader(conn)
	response := must(http.ReadResponse(from, r)) //nolint:bodyclose // on the next line
	defer response.Body.Close()
	f.want(response.Status+" "+response.Header.Get("Sec-Websocket-Protocol"), "101 Switching Protocols "+placeholder)
	var message bytes.Buffer
	next := func() string {
		for {
			first, length, err := readWebSocketHeader(from)
			if err != nil {
				return err.Error()
			} else if first&controlBit != 0 {
				return string(must(io.ReadAll(io.LimitReader(from, length))))
			}
			if must(io.CopyN(&message, from, length)); first&finalBit != 0 {
				return string(message.Next(message.Len()))
			}
		}
	}
	f.want(next(), "true []"+value[:5])
	fmt.Fprintln(conn, "from the script")
	for _, want := range []string{"from the script\n", long + placeholder + long + long, placeholder, "é " + placeholder, placeholder, "\x03\xe8" + placeholder, "EOF"} {
		f.want(next(), want)
	}
}

func TestNoOtherProtocolIsSwitchedTo(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/anyway" {
			fmt.Fprint(w, r.Header["Upgrade"])
			return
		}
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\n\r\n")
	})
	f.want(f.do(f.client(false), request(api, "Connection", "Upgrade", "Upgrade", "h2c")).text, "[]")
	f.want(f.do(f.client(false), request(api+"/anyway", "Connection", "Upgrade", "Upgrade", "websocket")).StatusCode, 502)
}
