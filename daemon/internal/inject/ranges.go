package inject

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// byteRange is the part of a resource that a script asked for. By parts, it could fetch an
// echo that no one response holds. So the server is asked for a margin around the part.
type byteRange struct {
	first, last int64
	suffix      int64 // if positive, it is that many bytes at the end
}

const unbounded = math.MaxInt64 / 2

// widenRange adds the margin to a request for one range. Any other loses
// its Range, as a server may ignore that too, and the result is nil.
func widenRange(header http.Header, margin int) *byteRange {
	text, inBytes := strings.CutPrefix(header.Get("Range"), "bytes=")
	header.Del("Range")
	from, to, isRange := strings.Cut(text, "-")
	first, hasFirst := offset(from)
	last, hasLast := offset(to)
	start := max(first-int64(margin), 0)
	switch {
	case !inBytes || !isRange:
	case hasFirst && hasLast && first <= last:
		header.Set("Range", fmt.Sprintf("bytes=%d-%d", start, last+int64(margin)))
		return &byteRange{first: first, last: last}
	case hasFirst && to == "":
		header.Set("Range", fmt.Sprintf("bytes=%d-", start))
		return &byteRange{first: first, last: unbounded}
	case from == "" && last > 0:
		header.Set("Range", fmt.Sprintf("bytes=-%d", last+int64(margin)))
		return &byteRange{last: unbounded, suffix: last}
	}
	return nil
}

func offset(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, false
	}
	return int64(min(n, unbounded)), true
}

// narrow scrubs a partial response with its margins, and cuts it to what the script asked for.
func (r *byteRange) narrow(response *http.Response, e *echoes) error {
	if response.StatusCode != http.StatusPartialContent {
		return nil
	}
	var start, end int64
	var sizeText string
	_, err := fmt.Sscanf(response.Header.Get("Content-Range"), "bytes %d-%d/%s", &start, &end, &sizeText)
	if r == nil || err != nil || isEncoded(response.Header) {
		return unreadable("it is a part that is compressed, or that Range did not ask for")
	}
	first, last := r.first, r.last
	if r.suffix > 0 {
		first = max(end+1-r.suffix, 0)
	}
	size, sized := offset(sizeText)
	if sized && first >= size {
		response.StatusCode, response.ContentLength, response.Body = http.StatusRequestedRangeNotSatisfiable, 0, body{http.NoBody, response.Body}
		response.Header.Set("Content-Range", "bytes */"+sizeText)
		response.Header.Set("Content-Length", "0")
		return nil
	}
	// A server may send less than it was asked for, and then the margin is taken from the part.
	if last = min(last, end); !sized || end < size-1 {
		last = min(last, end-int64(e.longest))
	}
	if start < 0 || start > max(first-int64(e.longest), 0) || last < first {
		return unreadable("it is another part than was asked for")
	}
	response.ContentLength = last - first + 1
	response.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, sizeText))
	response.Header.Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
	if response.Request.Method == http.MethodHead {
		return nil
	}
	whole := &frames{from: response.Body, scrubber: scrubber{echoes: e}, left: end - start + 1, header: func() ([]byte, error) { return nil, io.EOF }}
	response.Body = body{io.LimitReader(whole, response.ContentLength), response.Body}
	_, err = io.CopyN(io.Discard, whole, first-start)
	return err
}
