package inject

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"slices"
	"strings"

	"skilld/daemon/internal/proxy"
)

// maxRequests bounds the memory of one run's HTTP/2 streams.
const maxRequests = 256

// Forward passes one request on to the destination, with the secrets that are for it.
// The transport leads there and nowhere else, and verifies the server if secure is set.
func (in *Injector) Forward(w http.ResponseWriter, request *http.Request, d *proxy.Destination, secure bool, transport http.RoundTripper) {
	defer in.requests.Add(-1)
	if in.requests.Add(1) > maxRequests {
		d.Refuse(w, proxy.Denied(fmt.Sprintf("a run is limited to %d requests at a time to its secrets' hosts", maxRequests)))
		return
	}
	out, echoes, err := in.prepare(request, d, secure)
	if err != nil {
		d.Refuse(w, err)
		return
	}
	// A server may answer while the script is still sending.
	_ = http.NewResponseController(w).EnableFullDuplex()
	asked := widenRange(out.Header, echoes.longest)
	scrubbed := newResponse(w, echoes)
	defer scrubbed.stop()
	(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
		Transport: transport, ErrorLog: silent(),
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusSwitchingProtocols {
				return scrubWebSocket(response, echoes)
			}
			if err := asked.narrow(response, echoes); err != nil {
				return err
			}
			return decode(response)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = cause },
	}).ServeHTTP(scrubbed, out)
	if err != nil {
		d.Refuse(w, err)
		return
	}
	scrubbed.finish()
}

// prepare returns the request for the server, and what to overwrite in its response.
func (in *Injector) prepare(request *http.Request, d *proxy.Destination, secure bool) (*http.Request, *echoes, error) {
	if request.Method == http.MethodConnect || request.URL.Opaque != "" {
		return nil, nil, proxy.Denied("a secret's host takes only HTTP requests for a path")
	}
	// HTTP/1.0 needs no Host.
	if request.Host != "" && !d.IsHost(request.Host) {
		return nil, nil, proxy.Denied("the Host header is not the host that was dialled")
	}
	out := request.Clone(request.Context())
	out.Trailer = request.Trailer // filled in when the body has been read
	if out.URL.Scheme = "http"; secure {
		out.URL.Scheme = "https"
	}
	out.URL.Host, out.URL.User, out.Host = d.String(), nil, d.HostHeader(out.URL.Scheme)
	askForReadable(out.Header)

	secrets, echoes := in.current()
	s := substitution{secrets: slices.DeleteFunc(slices.Clone(secrets), func(s Secret) bool { return !d.In(s.Hosts) })}
	if s.apply(out); s.refused != nil {
		return nil, nil, s.refused
	}
	if err := s.checkPlain(); err != nil && !secure && !d.Loopback() {
		return nil, nil, err
	}
	if len(s.used) > 0 {
		out = out.WithContext(httptrace.WithClientTrace(out.Context(), &httptrace.ClientTrace{
			GotConn: func(httptrace.GotConnInfo) { d.CountInjected() },
		}))
	}
	return out, echoes.with(s.basic), nil
}

// askForReadable leaves the server no choice of a response in which an echo cannot be found.
// Compression would also let its size tell how much of a value a guess matches.
func askForReadable(header http.Header) {
	header.Set("Accept-Encoding", "identity")
	header.Del("Sec-Websocket-Extensions")
	if header.Del("Grpc-Accept-Encoding"); isGRPC(header) {
		header.Set("Grpc-Accept-Encoding", "identity")
	}
	if !strings.EqualFold(header.Get("Upgrade"), "websocket") {
		header.Del("Upgrade")
	}
}

// decode undoes the compression of a server that uses it unasked. Other encodings can take megabytes for each stream.
func decode(response *http.Response) (err error) {
	if encoding := cmp.Or(response.Header.Get("Grpc-Encoding"), "identity"); encoding != "identity" {
		return unreadable("its gRPC messages are compressed")
	}
	if !isEncoded(response.Header) || response.ContentLength == 0 || response.Request.Method == http.MethodHead || response.StatusCode == http.StatusNotModified {
		return nil
	}
	var decoded io.Reader
	switch contentEncoding(response.Header) {
	case "gzip", "x-gzip":
		decoded, err = gzip.NewReader(response.Body)
	case "deflate":
		decoded, err = zlib.NewReader(response.Body)
	default:
		return unreadable("its Content-Encoding is neither gzip nor deflate")
	}
	if err != nil {
		return unreadable("it does not have the Content-Encoding that it names")
	}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.Body, response.ContentLength = body{decoded, response.Body}, -1
	return nil
}

func isGRPC(header http.Header) bool {
	return strings.HasPrefix(header.Get("Content-Type"), "application/grpc")
}

func contentEncoding(header http.Header) string {
	return strings.ToLower(strings.Join(header.Values("Content-Encoding"), ","))
}

func isEncoded(header http.Header) bool {
	encoding := contentEncoding(header)
	return encoding != "" && encoding != "identity"
}

func unreadable(why string) error {
	return proxy.Failure("the response cannot be searched for the secret, since " + why)
}

// body is a response's body that is read through a filter.
type body struct {
	io.Reader
	io.Closer
}
